#include "kvm/trial.h"

#include <asm/processor-flags.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "kvm/long_mode.h"
#include "kvm/tsc.h"

// The guest uses what compilers and kernels do, and then stores to where RBX points, for ever.
// Its second part stores what CPUID and RDTSC give to where RSI points.
asm(R"(
  .pushsection .rodata
twinvm_trial_start:
  pcmpeqd %xmm0, %xmm0
  paddd %xmm0, %xmm0
  lock cmpxchg16b (%rsp)
  movd %xmm0, %eax
1:
  mov %eax, (%rbx)
  jmp 1b
twinvm_trial_intercepts:
  cpuid
2:
  mov %eax, (%rsi)
  rdtsc
  jmp 2b
twinvm_trial_end:
  .popsection
)");
extern "C" const std::uint8_t twinvm_trial_start[];
extern "C" const std::uint8_t twinvm_trial_intercepts[];
extern "C" const std::uint8_t twinvm_trial_end[];

namespace twinvm::kvm {
namespace {

constexpr std::int32_t kExpected = -2;  // All ones, doubled.

// One page each. The tables map these pages and the unbacked one to themselves.
enum Page : PageNumber { kRoot, kLevel2, kLevel1, kLevel0, kCode, kStack, kUnbacked };

class TinyMachine {
 public:
  TinyMachine(const System& system, std::uint8_t ring) : vm_(system) {
    fill_memory();
    vm_.map({.memory = memory_.bytes().first(kUnbacked * kPageSize)}, false);
    enter_long_mode(vcpu_, ring, address_of(kRoot));
    vcpu_.edit_regs() = {.rbx = address_of(kUnbacked).value,
                         .rsp = address_of(kStack).value,
                         .rip = address_of(kCode).value,
                         .rflags = X86_EFLAGS_FIXED};
  }

  Vcpu& vcpu() { return vcpu_; }

  Exit run() {
    Exit exit = Kicked{};
    while (std::holds_alternative<Kicked>(exit)) exit = vcpu_.run();
    return exit;
  }

  /// Throws an Error unless the guest stores the right value next.
  void run_to_store() {
    const Exit exit = run();
    const auto* access = std::get_if<MemoryAccess>(&exit);
    if (access != nullptr && load<std::int32_t>(access->data) == kExpected) return;
    const auto* crash = std::get_if<Crash>(&exit);
    fail("a test guest ended in {}", crash != nullptr ? crash->reason : "a wrong result");
  }

 private:
  void fill_memory() {
    constexpr std::uint64_t kPresentWritableUser = 7;
    const auto point = [&](PageNumber table, std::size_t index, PageNumber to) {
      store(memory_.bytes(), address_of(table).value + index * sizeof(std::uint64_t),
            address_of(to).value | kPresentWritableUser);
    };
    for (PageNumber table = kRoot; table < kLevel0; ++table) point(table, 0, table + 1);
    for (const PageNumber page : {kCode, kStack, kUnbacked}) point(kLevel0, page, page);
    std::copy(twinvm_trial_start, twinvm_trial_end, &memory_.bytes()[address_of(kCode).value]);
  }

  Mapping memory_ = Mapping::anonymous(kUnbacked * kPageSize);
  Vm vm_;
  Vcpu vcpu_{vm_, 0};
};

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
  kvm_regs& regs = machine.vcpu().edit_regs();
  regs.rax = leaf::kFeatures;
  regs.rsi = address_of(kUnbacked).value;
  regs.rip += twinvm_trial_intercepts - twinvm_trial_start;

  const Exit answer = machine.run();
  const auto* access = std::get_if<MemoryAccess>(&answer);
  if (access == nullptr) return {};
  const bool cpuid = load<std::uint32_t>(access->data) == stepping;
  // The machine has no exception handlers.
  const auto faults = [&] { return std::holds_alternative<Crash>(machine.run()); };
  if (faults()) return {{.rdtsc = true, .cpuid = cpuid}};
  const CounterOff off;
  const bool rdtsc = faults();
  return {{rdtsc, cpuid}, rdtsc};
}

Duration measure_exit() {
  const System system;
  TinyMachine machine{system, 3};
  std::array<Duration, 201> times{};
  for (Duration& time : times) {
    const Instant start = Clock::now();
    machine.run_to_store();
    time = Clock::now() - start;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace twinvm::kvm
