#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>

#include "base/speedups.h"
#include "engine/checkpoint/capture.h"
#include "engine/lockstep/log.h"
#include "engine/lockstep/pace.h"
#include "engine/machine/caretaker.h"
#include "engine/machine/mode.h"
#include "engine/machine/self_test.h"
#include "engine/replica/runner.h"
#include "engine/replica/worker.h"
#include "world/host.h"

namespace twinvm {

class Feed;
class Historian;
class Outlet;
class Pair;

/// A guest from its start to its end, in whichever mode is asked for at the time.
class Machine {
 public:
  struct Settings {
    Mode mode = Mode::reliable;
    Duration interval = kAutoInterval;
    unsigned replicas = 2;  ///< In reliable mode.
    std::uint64_t scrub_rate = 16 * kMiB;
    bool mirror = false;    ///< In performance mode.
    unsigned patience = 1;  ///< More on a host whose speed is erratic.
    /// How long a guest has to take a deadly signal in the usual way, with all that it wrote.
    Duration grace = 500ms;
    Speedups speedups;
    std::size_t most_staged = Log::kMostStagedBytes;  ///< Beyond that a checkpoint is lent.
    bool paused = false;
    bool self_test = true;
    Historian* historian = nullptr;  ///< With one, the guest stays in reliable mode.
    Outlet* outlet = nullptr;        ///< Has every step while Status::logs is set.
    Feed* feed = nullptr;  ///< With one, the guest starts as if `request_log` had been called.
    /// Instead of Platform::load, for a saved guest. It is called again when the feed breaks off.
    std::function<void(Replica&)> load;
    /// Has the lone replica to itself, on the thread of `worker`, before the guest runs in its
    /// mode. It may run the guest, and leaves it between two instructions or gives an outcome.
    std::function<std::optional<Outcome>(Replica&, Worker& worker)> prelude;
  };

  struct Status {
    Mode mode = Mode::reliable;
    Mode wanted_mode = Mode::reliable;
    bool paused = false;
    bool wants_pause = false;
    bool told_to_end = false;
    bool switching = false;
    bool logs = false;  ///< As `request_log` asks. A visitor then has an image.

    bool in_wanted_mode() const { return !switching && mode == wanted_mode; }
  };

  Machine(const cpu::System& system, Guest& guest, Host& host, ras::Health& health,
          Disturbance& disturbance, const Settings& settings);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  /// Loads the guest and runs it to its end.
  Outcome run();

  /// The guest as it stands, once `run` has returned because it was told to end. Otherwise nothing.
  std::optional<Still> remains();

  /// The leader as it was left, once `run` has thrown. It may be anywhere.
  Replica& wreck() { return leader_; }

  // Any thread may call the rest. None of it waits: Telemetry's events say when a change is made.

  Status status() const;
  /// Throws an Error if the guest cannot be in that mode.
  void request_mode(Mode mode);
  /// Has every step go through the log, in performance mode too. The processors then take turns.
  void request_log(bool wanted);
  void request_pause(bool paused);
  void request_end(Outcome outcome);

  /// Says that the guest has been sent this signal. If that kills it, it does so within a moment,
  /// however far behind its verification is.
  void expect_death_by(int signal);

  /// Shows the guest to a visitor soon, and before it first runs if asked for by then. The future
  /// has what the visitor threw, and is broken if the guest ends first.
  std::future<void> visit(Visitor visitor);

  /// The same for a visitor who changes the replica. There is no image, whatever the mode.
  std::future<void> replace(Visitor visitor);

  /// Makes the guest's threads look again at the Disturbance and at OutsideEvents.
  void nudge();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Visit {
    std::packaged_task<void(const Still&)> task;
    bool replaces = false;
    Instant asked = Clock::now();
  };

  std::future<void> queue(Visit visit);
  void serve(Visit visit);
  void serve_at_commit(Instant stopped);
  Still still(Instant stopped);
  void load();
  void form(std::unique_ptr<Pair> pair);
  void unpair();
  void run_solo();
  std::optional<Outcome> run_pair();
  void rest();
  void refit(Lock& lock);
  std::unique_ptr<Pair> make_pair(Mode mode);
  void bury_retired();
  void announce_request(Mode mode);
  void announce_switch(Mode mode);
  void change(const std::function<void()>& orders);
  bool wants_pair() const { return status_.wanted_mode == Mode::reliable || wants_log_; }
  bool wants_refit() const;
  bool wants_rest() const;

  const cpu::System& system_;
  Guest& guest_;
  Host& host_;
  ras::Health& health_;
  Telemetry& telemetry_;
  Disturbance& disturbance_;
  const Settings settings_;
  std::vector<unsigned> cores_;
  std::optional<SelfTest> self_test_;
  Replica leader_;
  Caretaker caretaker_;
  std::deque<Worker> workers_;
  std::unique_ptr<Pair> retired_;  ///< Freed once the guest is running again.
  std::optional<Instant> switch_began_;
  unsigned era_ = 0;  ///< See Still.
  bool warned_of_sharing_ = false;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::unique_ptr<Pair> pair_;
  Status status_;
  bool wants_log_ = settings_.feed != nullptr;
  bool releasing_ = false;  ///< The pair is going to let its leader go.
  bool engine_stopped_ = false;
  std::optional<Outcome> end_;
  std::optional<std::pair<int, Instant>> signal_;  ///< And when it was sent.
  int killer_ = 0;
  std::deque<Visit> visits_;
  bool ended_ = false;
};

}  // namespace twinvm
