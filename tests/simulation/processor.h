#pragma once

#include <functional>

#include "backends/cpu/system.h"
#include "backends/cpu/vcpu.h"
#include "backends/cpu/vm.h"
#include "simulation/dice.h"

namespace twinvm::simulation {

/// A back end that interprets a few x86 instructions, without paging or flags: those of the toy
/// programs, and those of the engine's probes. Running takes simulated time.
class ToySystem final : public cpu::System {
 public:
  static constexpr std::size_t kRam = 256 * kKiB;

  struct Speed {
    Duration instruction = 10us;
    Duration probe_instruction = 500ns;
    Duration latest_kick{};  ///< After its time.
    double stray_kicks = 0;  ///< The chance of one for no reason, in each slice.
  };

  ToySystem(Dice& its_dice, Speed its_speed) : dice(its_dice), speed(its_speed) {}

  void choose(cpu::Level /*level*/, bool /*booted*/) override {}
  void imitate(const cpu::Cpuid& /*processor*/) override {}
  std::unique_ptr<cpu::Vm> make_vm(std::uint64_t limit, unsigned cpus) const override;

  Dice& dice;
  Speed speed;
  /// The RAM of the machines that there are, oldest first.
  mutable std::vector<ByteSpan> machines;
  /// How many times slower a core is just now.
  std::function<unsigned(unsigned core)> slowness = [](unsigned) { return 1; };
  /// The bits that a core gets wrong in a product.
  std::function<std::uint64_t(unsigned core)> defect = [](unsigned) { return 0; };
};

}  // namespace twinvm::simulation
