#include "backends/cpu/tiny_machine.h"

#include <asm/processor-flags.h>

#include "backends/cpu/long_mode.h"
#include "base/error.h"

// RBX points to where there is no RAM.
asm(R"(
  .pushsection .rodata
twinvm_tiny_start:
  pcmpeqd %xmm0, %xmm0
  paddd %xmm0, %xmm0
  lock cmpxchg16b (%rsp)
  movd %xmm0, %eax
1:
  mov %rax, (%rbx)
  jmp 1b
twinvm_tiny_questions:
  mov %rbx, %rsi
  cpuid
2:
  mov %rax, (%rsi)
  rdtsc
  jmp 2b
twinvm_tiny_end:
  .popsection
)");
extern "C" const std::uint8_t twinvm_tiny_start[];
extern "C" const std::uint8_t twinvm_tiny_questions[];
extern "C" const std::uint8_t twinvm_tiny_end[];

namespace twinvm::cpu {
namespace {

constexpr std::int32_t kExpected = -2;  // All ones, doubled.

// One page each. The tables map the last three to themselves.
enum Page : PageNumber {
  kRoot,
  kLevel2,
  kLevel1,
  kLevel0,
  kCode = 16,
  kStack,
  kUnbacked = PageSet::kWordBits
};
static_assert(address_of(kCode).value >= Vm::kLowestAddress.value);

}  // namespace

TinyMachine::TinyMachine(const System& system, std::uint8_t ring)
    : vm_(system.make_vm(kHugePageSize, 1)) {
  constexpr std::uint64_t kPresentWritableUser = 7;
  const auto point = [&](PageNumber table, std::size_t index, PageNumber to) {
    store(vm_->memory(), address_of(table).value + index * sizeof(std::uint64_t),
          address_of(to).value | kPresentWritableUser);
  };
  for (PageNumber table = kRoot; table < kLevel0; ++table) point(table, 0, table + 1);
  for (const PageNumber page : {kCode, kStack, kUnbacked}) point(kLevel0, page, page);
  std::copy(twinvm_tiny_start, twinvm_tiny_end, &vm_->memory()[address_of(kCode).value]);
  vm_->add_ram({0, kUnbacked});

  enter_long_mode(vcpu(), ring, address_of(kRoot));
  vcpu().edit_regs() = {.rbx = address_of(kUnbacked).value,
                        .rsp = address_of(kStack).value,
                        .rip = address_of(kCode).value,
                        .rflags = X86_EFLAGS_FIXED};
}

void TinyMachine::ask_processor(std::uint32_t leaf) {
  vcpu().edit_regs().rax = leaf;
  vcpu().edit_regs().rip = address_of(kCode).value + (twinvm_tiny_questions - twinvm_tiny_start);
}

Exit TinyMachine::run() {
  Exit exit = Kicked{};
  while (kicked(exit)) exit = vcpu().run();
  return exit;
}

void TinyMachine::run_to_store() {
  const Exit exit = run();
  const auto* access = std::get_if<MemoryAccess>(&exit);
  if (access != nullptr && load<std::int32_t>(access->data) == kExpected) return;
  const auto* crash = std::get_if<Crash>(&exit);
  fail("a test guest ended in {}", crash != nullptr ? crash->reason : "a wrong result");
}

Duration TinyMachine::measure_exit() {
  std::array<Duration, 201> times{};
  for (Duration& time : times) {
    const Instant start = Clock::now();
    run_to_store();
    time = Clock::now() - start;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace twinvm::cpu
