#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"

namespace twinvm {

/// Something worth telling the user: a line of --events, or a QMP event.
struct Event {
  enum class Kind {
    fault,
    divergence,
    repair,
    rollback,
    rewrite,
    switch_requested,
    mode_switch,
    pause,
    resume,
    save,
    save_failed,
    error,
    removal,
    standby,
  };
  using Value = std::variant<std::int64_t, double, std::string>;

  Kind kind = Kind::fault;
  std::map<std::string, Value> fields;
  Duration time{};  ///< Since the run began. Telemetry sets it.
};

std::string_view name_of(Event::Kind kind);

/// Durations in bounded space: the median is that of the most recent ones.
class Samples {
 public:
  void add(Duration sample);
  Duration median() const;
  Duration max() const { return max_; }

 private:
  std::vector<Duration> recent_;
  std::size_t count_ = 0;
  Duration max_{};
};

struct Statistics {
  std::uint64_t checkpoints = 0;
  std::uint64_t rendezvous = 0;  ///< Checkpoints that were not at an exit.
  std::uint64_t rendezvous_in_strings = 0;
  std::uint64_t lent_checkpoints = 0;
  std::uint64_t waypoints = 0;  ///< That the follower ran to.
  std::uint64_t probe_traps = 0;
  std::uint64_t pages_committed = 0;
  std::uint64_t faults_injected = 0;
  std::uint64_t divergences = 0;
  std::uint64_t rollbacks = 0;
  std::uint64_t late_arrivals = 0;  ///< The follower was out of time, and proved to be sound.
  std::uint64_t checkpoints_given_up = 0;
  std::uint64_t scrubs = 0;
  std::uint64_t pages_repaired = 0;
  std::uint64_t instructions_rewritten = 0;
  std::uint64_t mode_switches = 0;
  std::uint64_t saves = 0;  ///< Durable checkpoints.
  std::uint64_t saves_failed = 0;
  std::uint64_t saved_bytes = 0;
  std::uint64_t link_bytes = 0;           ///< Sent to standbys, each once.
  std::array<std::uint64_t, 3> errors{};  ///< By ras::Severity.
  std::uint64_t outvoted = 0;
  std::uint64_t pages_retired = 0;
  std::uint64_t cores_drained = 0;
  std::uint64_t devices_offline = 0;
  std::uint64_t patrolled_bytes = 0;
  std::uint64_t patrol_passes = 0;  ///< Over every copy of RAM.
  Duration takeover{};    ///< From when the primary was given up until the guest ran here.
  Duration interval{};    ///< The present one.
  Duration work_done{};   ///< The leader's processor time in epochs that were verified.
  Duration work_lost{};   ///< The same in those that were rolled back.
  Duration blame_time{};  ///< Spent on finding out which replica was wrong.
  Duration overhead{};    ///< For which checkpoints and recovery held the leader up.
  Samples recovery;
  Samples switch_pause;
  Samples save_latency;  ///< From when a save was due until the guest had stopped.
  Samples save_pause;    ///< Copying what it needs.
  Samples save_time;     ///< From when it was due until it was durable.

  /// Only what a resumed guest keeps: the counts of what went wrong.
  void serialize(auto& archive) {
    archive(faults_injected, divergences, rollbacks, scrubs, pages_repaired, saves_failed, errors,
            outvoted, pages_retired, cores_drained, devices_offline, work_done, work_lost);
  }
};

/// Collects what happens in a run and passes events on. Any thread may call.
class Telemetry {
 public:
  using Listener = std::function<void(const Event&)>;

  /// Keeps a listener subscribed while it lives.
  class Subscription {
   public:
    Subscription(Telemetry& telemetry, Listener listener);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

   private:
    Telemetry& telemetry_;
  };

  /// Calls the listeners, which must neither block nor emit.
  void emit(Event event);

  void count(auto&& change) {
    const std::scoped_lock lock{statistics_mutex_};
    change(statistics_);
  }

  Statistics statistics() const;
  Duration elapsed() const { return Clock::now() - start_; }

 private:
  const Instant start_ = Clock::now();
  mutable std::mutex statistics_mutex_;
  Statistics statistics_;
  std::mutex listeners_mutex_;
  std::map<const Subscription*, Listener> listeners_;
};

}  // namespace twinvm
