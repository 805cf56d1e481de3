#include "backends/direct/filter.h"

#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "backends/direct/stub.h"

namespace twinvm::direct {
namespace {

/// A 32-bit word of seccomp_data has this value, in the bits of the mask.
struct Condition {
  std::uint32_t offset = 0;
  std::uint32_t value = 0;
  std::uint32_t mask = ~0U;
};

using Rule = std::vector<Condition>;

Condition is_call(std::uint32_t number) { return {offsetof(seccomp_data, nr), number}; }

/// For an argument of which Linux looks at the lower half only.
Condition argument_is(std::uint32_t index, std::uint32_t value, std::uint32_t mask = ~0U) {
  constexpr std::uint32_t kFirst = offsetof(seccomp_data, args), kSize = sizeof(std::uint64_t);
  return {kFirst + index * kSize, value, mask};
}

constexpr sock_filter statement(std::uint16_t code, std::uint32_t operand) {
  return {.code = code, .k = operand};
}

/// Runs on if all conditions hold, and otherwise skips `beyond` more instructions.
void require(std::vector<sock_filter>& program, const Rule& conditions, std::size_t beyond) {
  constexpr std::size_t kEach = 3;
  std::size_t left = conditions.size() * kEach + beyond;
  for (const Condition& condition : conditions) {
    left -= kEach;
    program.push_back(statement(BPF_LD | BPF_W | BPF_ABS, condition.offset));
    program.push_back(statement(BPF_ALU | BPF_AND | BPF_K, condition.mask));
    program.push_back({.code = BPF_JMP | BPF_JEQ | BPF_K,
                       .jf = static_cast<std::uint8_t>(left),
                       .k = condition.value});
  }
}

}  // namespace

std::vector<sock_filter> make_filter() {
  constexpr std::uint32_t kAddress = offsetof(seccomp_data, instruction_pointer);
  const Rule from_stub{
      {offsetof(seccomp_data, arch), AUDIT_ARCH_X86_64},
      {kAddress, static_cast<std::uint32_t>(kStub.value), ~std::uint32_t{kPageSize - 1}},
      {kAddress + 4, kStub.value >> 32}};
  // A futex is found by its memory, and the process maps only its own.
  const std::vector<Rule> allowed{
      {is_call(SYS_futex), argument_is(1, FUTEX_WAIT, ~std::uint32_t{FUTEX_WAKE})},
      {is_call(SYS_rt_sigreturn)},
      {is_call(SYS_clock_gettime), argument_is(0, CLOCK_THREAD_CPUTIME_ID)},
      {is_call(SYS_getrusage)},
      {is_call(SYS_timer_settime)},
      {is_call(SYS_sigaltstack)},
      {is_call(SYS_mmap), argument_is(3, MAP_SHARED | MAP_FIXED), argument_is(4, STUB_RAM_FD)},
      {is_call(SYS_mprotect)},
      {is_call(SYS_munmap)}};

  std::vector<sock_filter> rules;
  for (const Rule& rule : allowed) {
    require(rules, rule, 1);
    rules.push_back(statement(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  std::vector<sock_filter> program;
  require(program, from_stub, rules.size());
  program.insert(program.end(), rules.begin(), rules.end());
  program.push_back(statement(BPF_RET | BPF_K, SECCOMP_RET_TRAP));
  return program;
}

}  // namespace twinvm::direct
