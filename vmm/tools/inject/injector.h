#pragma once

#include <atomic>
#include <future>
#include <list>
#include <mutex>

#include "base/health/telemetry.h"
#include "engine/replica/runner.h"
#include "tools/inject/trouble.h"

namespace twinvm::inject {

struct Plan {
  std::vector<std::string> specs;
  double rate = 0;  ///< Random flips a second, over all replicas.
  std::uint64_t seed = 0;
  bool paired = true;  ///< Whether the guest starts in reliable mode.
  unsigned replicas = 2;
  bool overlay = false;  ///< Whether a guest with no protection may be hit.
};

/// Decides when faults happen. It follows the run as any observer could, and tells the engine
/// nothing.
///
/// Its clock is guest running time: wall time from the start of the guest, less pauses,
/// recoveries and the time that injecting takes. A guest that waits is still running, as its memory
/// can still be hit.
class Injector final : public Disturbance {
 public:
  /// Throws an Error if a spec is wrong.
  Injector(const Surroundings& surroundings, Telemetry& telemetry, const Plan& plan);

  /// Adds a fault to a running guest, with `at` counted from now. The future is ready once the
  /// fault has landed. Throws an Error if it is wrong or not allowed.
  std::future<void> add(std::string_view spec);

  /// Makes no fault until the guest has taken the signals that wait for it, and for `time` more.
  /// The random ones of that while are left out, and the others wait.
  void rest(Duration time);

  /// The specs of the faults that have not landed.
  std::vector<std::string> unspent() const;

  void begin(Replica& leader) override;
  void expose(ImagePages image) override;
  Instant next_strike(Role role) override;
  void strike(Role role, Replica& replica, unsigned cpu) override;
  bool stalled(Role role) const override { return stalled_ == static_cast<int>(role); }

 private:
  struct Pending {
    std::string spec;
    Fault fault;
    bool corrupts = true;
    std::promise<void> landed;
    bool has_landed = false;
    std::string page;       ///< As a ras::Part names it, if every repeat hits that one.
    Duration paid_until{};  ///< The repeats up to then have been made.

    std::uint64_t advance(Duration now);
  };

  /// Poisson arrivals for one replica. A lone replica takes those of all.
  struct Rain {
    Random random;
    Duration next = Duration::max();
  };

  Pending accept(std::string_view spec);
  void check(const Pending& pending) const;
  void check_symbol(const Pending& pending, Replica& replica) const;
  void observe(const Event& event);
  void advance(Rain& rain) const;
  void count_rest_from_now();
  Duration running_time() const;
  bool exposed() const { return protected_ || overlay_; }
  bool hits(Role role, Copy copy) const;
  bool awaits(const Pending& pending, Role role) const;
  std::optional<Landing> land(Fault& fault, Role role, Replica& replica, unsigned cpu);

  static constexpr int kNobody = -1;

  const Surroundings surroundings_;
  Guest& guest_;
  Telemetry& telemetry_;
  const double rate_;
  const bool overlay_;

  mutable std::mutex mutex_;
  Random random_;
  std::list<Pending> pending_;
  std::vector<Rain> rain_;
  std::atomic<int> stalled_ = kNobody;  ///< A Role.
  ImagePages image_;
  const cpu::System* system_ = nullptr;  ///< Known once the guest begins.
  bool paired_;
  bool protected_;
  Instant origin_ = kNever;
  std::optional<Instant> stopped_;
  Duration rest_{};
  Instant rests_until_;  ///< kNever while a signal waits.
  Telemetry::Subscription subscription_;
};

}  // namespace twinvm::inject
