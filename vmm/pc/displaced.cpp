#include "pc/displaced.h"

#include <asm/processor-flags.h>

#include <algorithm>
#include <array>

#include "kvm/registers.h"

namespace twinvm::pc {
namespace {

using namespace std::string_view_literals;

/// An instruction that does no more than clear some flags.
struct Simple {
  std::string_view encoding;
  std::uint64_t clears = 0;
};

constexpr std::array<Simple, 10> kSimple{{
    {"\x90"sv},
    {"\x66\x90"sv},
    {"\x0f\x1f\x00"sv},
    {"\x0f\x1f\x40\x00"sv},
    {"\x66\x0f\x1f\x00"sv},
    {"\x0f\x1f\x44\x00\x00"sv},
    {"\xf3\x0f\x1e\xfa"sv},             // endbr64
    {"\x0f\x01\xca"sv, X86_EFLAGS_AC},  // clac
    {"\xfc"sv, X86_EFLAGS_DF},          // cld
    {"\xfa"sv, X86_EFLAGS_IF},          // cli
}};

constexpr std::uint8_t kRexB = 0x41, kPushRegister = 0x50, kPush32 = 0x68, kPush8 = 0x6a,
                       kCall = 0xe8, kJump32 = 0xe9, kJump8 = 0xeb;
constexpr std::size_t kLongestKnown = 5;

/// Runs one instruction, and returns whether it knows it.
bool step(ByteView code, kvm_regs& regs, std::vector<std::uint64_t>& pushed) {
  if (code.size() < kLongestKnown) return false;
  const auto push = [&](std::uint64_t value) {
    pushed.push_back(value);
    regs.rsp -= sizeof value;
  };
  const auto take_operand = [&]<class T>(T) -> std::int64_t {
    regs.rip += 1 + sizeof(T);
    return load<T>(code, 1);
  };

  for (const auto& [encoding, clears] : kSimple) {
    if (!text_of(code).starts_with(encoding)) continue;
    regs.rflags &= ~clears;
    regs.rip += encoding.size();
    return true;
  }
  const std::size_t prefixes = code[0] == kRexB ? 1 : 0;
  if (const unsigned number = code[prefixes] - kPushRegister; number < 8) {
    push(regs.*kvm::kRegisters.at(number + 8 * prefixes).field);
    regs.rip += prefixes + 1;
    return true;
  }

  const bool narrow = code[0] == kPush8 || code[0] == kJump8;
  const std::int64_t operand = narrow ? take_operand(std::int8_t{}) : take_operand(std::int32_t{});
  switch (code[0]) {
    case kPush8:
    case kPush32: push(operand); return true;
    case kCall: push(regs.rip); [[fallthrough]];
    case kJump8:
    case kJump32: regs.rip += operand; return true;
    default: return false;
  }
}

}  // namespace

std::optional<std::vector<std::uint64_t>> run_displaced(ByteView code, std::size_t size,
                                                        kvm_regs& regs) {
  const std::uint64_t start = regs.rip;
  std::vector<std::uint64_t> pushed;
  // No more instructions start there than there are bytes, unless they loop.
  for (std::size_t steps = 0; regs.rip - start < size; ++steps) {
    if (steps == size || !step(code.subspan(regs.rip - start), regs, pushed)) return std::nullopt;
  }
  return pushed;
}

}  // namespace twinvm::pc
