#include "backends/kvm/trial.h"

#include <asm/processor-flags.h>

#include "backends/cpu/tiny_machine.h"
#include "backends/kvm/abi.h"
#include "backends/kvm/tsc.h"
#include "base/error.h"

namespace twinvm::kvm {
namespace {

Obstacle try_ring(std::uint8_t ring, std::string_view guests) {
  std::optional<System> system;
  std::optional<TinyMachine> machine;
  try {
    machine.emplace(system.emplace(), ring).run_to_store();
    return std::nullopt;
  } catch (const Error& error) {
    if (!machine) return error.what();
    return fmt::format("this host's KVM cannot run {}: {}", guests, error.what());
  }
}

}  // namespace

Obstacle try_access() {
  try {
    const System system;
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

Obstacle try_program() { return try_ring(3, "programs"); }

Obstacle try_kernel() { return try_ring(0, "kernels"); }

InterceptTrial try_intercepts(const System& system) {
  TinyMachine machine{system, 3};
  Cpuid marked = system.cpuid();
  const std::uint32_t stepping = marked.find(leaf::kFeatures)->eax ^= 1;
  machine.vcpu().set_cpuid(marked);
  machine.vcpu().edit_special().cr4 |= X86_CR4_TSD;
  machine.ask_processor(leaf::kFeatures);

  const Exit answer = machine.run();
  const auto* access = std::get_if<MemoryAccess>(&answer);
  if (access == nullptr) return {};
  const bool cpuid = load<std::uint32_t>(access->data) == stepping;
  const auto faults = [&] { return std::holds_alternative<Crash>(machine.run()); };
  if (faults()) return {{.rdtsc = true, .cpuid = cpuid}};
  const CounterOff off;
  const bool rdtsc = faults();
  return {{rdtsc, cpuid}, rdtsc};
}

}  // namespace twinvm::kvm
