#pragma once

#include "base/health/telemetry.h"
#include "engine/replica/runner.h"
#include "simulation/processor.h"
#include "simulation/world.h"

namespace twinvm::simulation {

/// Faulty hardware. It strikes at any stage, recovery included, but only while the guest is
/// protected, and never two replicas alike: no design could stand either.
class Faults final : public Disturbance {
 public:
  enum class Kind { reg, memory, image, image_burst, lost_page, stall, reply, lasting_reply };
  enum class BadCore { none, erratic, steady };

  struct Plan {
    std::vector<Kind> kinds;
    Duration gap{};      ///< On average.
    unsigned count = 0;  ///< After so many they stop.
    BadCore bad_core = BadCore::none;
    unsigned replicas = 2;
    unsigned cpus = 1;
  };

  /// What has happened so far, in all the lives of a guest.
  struct Tally {
    std::function<void(const std::string&)> listener;
    unsigned landed = 0;
    unsigned image_bits = 0;
    unsigned stalls = 0;
    bool lasting_damage = false;  ///< To an answer that cannot be asked for again.
  };

  Faults(Dice& dice, const Plan& plan, Tally& tally, ToySystem& system, ToyWorld& world,
         Telemetry& telemetry, bool reliable);
  Faults(const Faults&) = delete;
  Faults& operator=(const Faults&) = delete;

  /// Call it before anything else runs on the system.
  void end() {
    system_.defect = [](unsigned) { return 0; };
  }

  /// Flips a bit of some replica's RAM, whatever its threads are doing. Returns when to call again.
  Duration irradiate();

  void begin(Replica& /*leader*/) override { begun_ = true; }
  void expose(std::function<ByteSpan(PageNumber)> image) override { image_ = std::move(image); }
  Instant next_strike(Role role) override;
  void strike(Role role, Replica& replica, unsigned cpu) override;
  bool stalled(Role role) const override { return stalled_ == role && protected_; }

 private:
  bool active() const { return begun_ && protected_ && tally_.landed < plan_.count; }
  bool planned(Kind kind) const { return std::ranges::count(plan_.kinds, kind) != 0; }
  void land(const std::string& what);
  Duration draw_gap() { return dice_.up_to(2 * plan_.gap * (plan_.replicas + 1)); }
  unsigned own_bit(std::size_t copy, unsigned bits);
  PageNumber some_page() { return dice_.below(plan_.cpus * Program::kPages); }
  std::size_t some_offset(PageNumber page);
  void flip_register(Role role, cpu::Vcpu& vcpu);
  void flip_image(unsigned bits);
  void damage(Reply& reply, bool can_be_asked_again);
  std::uint64_t defect_of(unsigned core);
  void observe(const Event& event);

  Dice& dice_;
  const Plan& plan_;
  Tally& tally_;
  ToySystem& system_;
  bool begun_ = false;
  bool protected_;
  std::array<Instant, 3> next_{};
  std::optional<Role> stalled_;
  std::function<ByteSpan(PageNumber)> image_;
  Telemetry::Subscription subscription_;
};

}  // namespace twinvm::simulation
