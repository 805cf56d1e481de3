#include "platforms/pc/displaced.h"

#include <asm/processor-flags.h>

#include <array>

#include "backends/cpu/registers.h"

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
constexpr auto kAddToRsp = "\x48\x83\xc4"sv, kSubtractFromRsp = "\x48\x83\xec"sv;

}  // namespace

std::optional<Effect> effect_of(ByteView code, const cpu::Registers& regs) {
  Effect effect{regs};
  const auto push = [&](std::uint64_t value) {
    effect.pushed = value;
    effect.regs.rsp -= sizeof value;
  };

  for (const auto& [encoding, clears] : kSimple) {
    if (!text_of(code).starts_with(encoding)) continue;
    effect.regs.rflags &= ~clears;
    effect.regs.rip += encoding.size();
    return effect;
  }

  const std::size_t prefixes = code[0] == kRexB ? 1 : 0;
  if (const unsigned number = code[prefixes] - kPushRegister; number < 8) {
    push(regs.*cpu::kRegisters.at(number + 8 * prefixes).field);
    effect.regs.rip += prefixes + 1;
    return effect;
  }

  // No handler branches on the flags that these two set.
  if (const bool add = text_of(code).starts_with(kAddToRsp);
      add || text_of(code).starts_with(kSubtractFromRsp)) {
    const std::int64_t amount{load<std::int8_t>(code, kAddToRsp.size())};
    effect.regs.rsp += add ? amount : -amount;
    effect.regs.rip += kAddToRsp.size() + 1;
    return effect;
  }

  const bool narrow = code[0] == kPush8 || code[0] == kJump8;
  const std::int64_t operand = narrow ? load<std::int8_t>(code, 1) : load<std::int32_t>(code, 1);
  effect.regs.rip += 1 + (narrow ? sizeof(std::int8_t) : sizeof(std::int32_t));
  switch (code[0]) {
    case kPush8:
    case kPush32: push(operand); return effect;
    case kCall: push(effect.regs.rip); [[fallthrough]];
    case kJump8:
    case kJump32: effect.regs.rip += operand; return effect;
    default: return std::nullopt;
  }
}

}  // namespace twinvm::pc
