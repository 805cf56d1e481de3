#pragma once

#include <array>
#include <future>
#include <list>
#include <mutex>

#include "inject/flip.h"
#include "replica/runner.h"
#include "telemetry/telemetry.h"

namespace twinvm::inject {

struct Plan {
  std::vector<std::string> specs;
  double rate = 0;  ///< Random flips a second, over all replicas.
  std::uint64_t seed = 0;
  bool paired = true;    ///< Whether the guest starts in reliable mode.
  bool overlay = false;  ///< Whether a guest with no protection may be hit.
};

/// Decides when faults happen. It follows the run as any observer could, and tells the engine
/// nothing.
///
/// Its clock is guest running time: wall time from the start of the guest, less pauses and
/// recoveries. A guest that waits is still running, as its memory can still be hit.
class Injector final : public Disturbance {
 public:
  /// Throws an Error if a spec is wrong.
  Injector(Guest& guest, Telemetry& telemetry, const Plan& plan);

  /// Adds a fault to a running guest, with `at` counted from now. The future is ready once the
  /// fault has landed. Throws an Error if it is wrong or not allowed.
  std::future<void> add(std::string_view spec);

  /// The specs of the faults that have not landed.
  std::vector<std::string> unspent() const;

  void begin(Replica& leader) override;
  void expose(ImagePages image) override;
  Instant next_strike(Role role) override;
  void strike(Role role, Replica& replica, unsigned cpu) override;

 private:
  struct Pending {
    std::string spec;
    Fault fault;
    std::promise<void> landed;
  };

  /// Poisson arrivals for one replica. A lone replica takes those of both.
  struct Rain {
    Random random;
    Duration next = Duration::max();
  };

  Pending accept(std::string_view spec);
  void check_symbol(const Pending& pending, Replica& replica) const;
  void observe(const Event& event);
  void advance(Rain& rain) const;
  Duration running_time() const;
  bool exposed() const { return protected_ || overlay_; }
  bool hits(Role role, Copy copy) const;

  Guest& guest_;
  Telemetry& telemetry_;
  const double rate_;
  const bool overlay_;

  mutable std::mutex mutex_;
  Random random_;
  std::list<Pending> pending_;
  std::array<Rain, 2> rain_;
  ImagePages image_;
  bool paired_;
  bool protected_;
  Instant origin_ = kNever;
  std::optional<Instant> stopped_;
  Telemetry::Subscription subscription_;
};

}  // namespace twinvm::inject
