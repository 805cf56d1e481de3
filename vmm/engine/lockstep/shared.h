#pragma once

#include <set>

#include "engine/checkpoint/scrubber.h"
#include "engine/lockstep/log.h"
#include "engine/lockstep/pace.h"
#include "engine/lockstep/relay.h"
#include "engine/rendezvous/budget.h"
#include "engine/replica/worker.h"
#include "world/host.h"

namespace twinvm {

/// One replica of a pair, with the thread and tools that are its own.
class Side final : public Runner {
 public:
  Side(Replica& replica, Role role, Worker& its_worker, Disturbance& disturbance,
       const Phases& phases, Scrubber::Store store)
      : Runner(replica, role, its_worker.alarm(), disturbance),
        worker(its_worker),
        sums(replica.memory()),
        scrubber(replica, sums, name_of(role), store, role == Role::follower),
        phases_(phases) {}

  /// Does what is due between two runs of the guest: it lets faults happen, takes in memory errors,
  /// and patrols. Returns when to call again. Throws a Divergence for a page that only a rollback
  /// can repair. For `pristine`, see Scrubber.
  Instant tend(bool pristine);

  Worker& worker;
  PageSums sums;
  Scrubber scrubber;

 private:
  void before_running() override;
  void take_errors(bool pristine);
  [[noreturn]] void diverge(PageNumber page, std::string_view how) const;

  const Phases& phases_;
};

/// What the threads of a pair have in common, by who may change it while the pair runs. In any
/// other phase, all belongs to the thread that called Pair::run.
struct Shared {
  /// What the pair's user wants of it.
  enum class Goal { run, pause, release };

  Shared(Host& its_host, ras::Health& its_health, Duration interval, unsigned patience, bool spin)
      : host(its_host),
        health(its_health),
        telemetry(its_health.telemetry()),
        log(phases, spin),
        pace(interval, patience) {}

  /// Moves the phase on, if it can be, and tells every thread.
  bool enter(Phase phase);
  /// Makes every thread look again at all this, at the Disturbance and at OutsideEvents.
  void nudge();
  /// Runs a job on the threads of the first `count` sides, or of all, and waits for them.
  void on_each(const std::function<void(Side&)>& job, std::size_t count = SIZE_MAX);

  Side& side(Role role) { return sides.at(static_cast<std::size_t>(role)); }
  Budget budget(const Record& step) const { return {step.leader_time, pace.patience()}; }

  // ---- Any thread: these guard themselves.
  Host& host;
  ras::Health& health;
  Telemetry& telemetry;
  Phases phases;
  PagePool pool;
  Log log;
  Pace pace;
  std::atomic<Duration::rep> unverified_work = 0;

  // ---- None
  std::deque<Side> sides;  ///< In the order of their roles.
  Historian* historian = nullptr;
  Outlet* outlet = nullptr;
  /// Without this the leader's steps are taken on trust, and the other replicas stand idle.
  std::atomic<bool> checks = true;
  std::function<void(Instant)> visitor;
  bool booted = false;
  bool waypoints = false;
  std::optional<std::size_t> lends_beyond;
  std::set<VirtualAddress> rewritten;  ///< Traps that `script` may be older than.

  // ---- The pair's user
  std::atomic<Goal> goal = Goal::run;
  std::atomic<Instant> visit_asked{};
  std::vector<Checksum> surveyed;  ///< The leader's pages, hashed before the goal became `release`.

  // ---- The leader
  Script script;
  Feed* feed = nullptr;  ///< Adds to the script, until it has run out.

  // ---- The replica that checks it
  Image image;
  std::mutex image_mutex;  ///< Lets the others' scrubbers read it.
  std::atomic<std::size_t> image_bytes = 0;
  std::atomic<Instant> visit_served{};
  Ending ending = Ending::pause;
  /// For SIGINT and SIGTERM: since when the confirmed steps have left a guest that dies of it.
  std::array<std::atomic<Instant>, 2> mortal_since{kNever, kNever};
};

/// A step that a replica could not make, or something else that it found wrong.
struct Finding {
  Divergence divergence;
  Role finder = Role::follower;
  std::uint64_t position = Log::kNowhere;  ///< Of the step, in the log.
  Duration covered{};                      ///< See Follower.
  Instant time = Clock::now();
};

}  // namespace twinvm
