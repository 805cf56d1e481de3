#include "backends/x86/revealing.h"

#include <array>

#include "backends/x86/escapes.h"

namespace twinvm::x86 {
namespace {

struct RevealingForm {
  Revealing::Kind kind;
  std::string_view opcode;
  std::uint8_t trap_byte;             ///< DAA, DAS or AAA, which 64-bit code does not have.
  std::optional<unsigned> extension;  ///< In the ModRM byte, which then names memory.
};

constexpr std::array<RevealingForm, 6> kRevealingForms{{
    {Revealing::Kind::lsl, "\x0f\x03", 0x37, {}},
    {Revealing::Kind::fnstenv, "\xd9", 0x27, 6},
    {Revealing::Kind::fnsave, "\xdd", 0x2f, 6},
    {Revealing::Kind::fxsave, "\x0f\xae", 0x37, 0},
    {Revealing::Kind::xsave, "\x0f\xae", 0x37, 4},
    {Revealing::Kind::xsave, "\x0f\xae", 0x37, 6},  // XSAVEOPT.
}};

constexpr std::string_view kXgetbv = "\x0f\x01\xd0", kXgetbvTrap = "\x37\x01\xd0";

std::optional<Revealing> decode_form(ByteView code, bool trap) {
  if (text_of(code).starts_with(trap ? kXgetbvTrap : kXgetbv)) {
    return Revealing{Revealing::Kind::xgetbv, kXgetbv.size(), 0, kXgetbvTrap[0]};
  }
  const std::uint8_t rex = !code.empty() && is_rex(code[0]) ? code[0] : 0;
  const std::uint8_t start = rex != 0 ? 1 : 0;
  const ByteView plain = code.subspan(start);
  if (plain.empty()) return std::nullopt;
  for (const RevealingForm& form : kRevealingForms) {
    if (plain[0] != (trap ? form.trap_byte : static_cast<std::uint8_t>(form.opcode[0])) ||
        !text_of(plain).substr(1).starts_with(form.opcode.substr(1))) {
      continue;
    }
    const auto operand = decode_operand(rex, plain.subspan(form.opcode.size()));
    if (!operand) continue;
    if (form.extension && (!operand->in_memory || operand->reg % 8U != form.extension)) continue;
    const auto size = static_cast<std::uint8_t>(start + form.opcode.size() + operand->size);
    return Revealing{form.kind, size, start, form.trap_byte, *operand};
  }
  return std::nullopt;
}

}  // namespace

std::string_view name_of(Revealing::Kind kind) {
  constexpr std::array kNames{"lsl", "xgetbv", "fnstenv", "fnsave", "fxsave", "xsave"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::optional<Revealing> decode_revealing(ByteView code) { return decode_form(code, false); }

std::optional<Revealing> decode_revealing_trap(ByteView code) { return decode_form(code, true); }

std::vector<std::size_t> find_lsl_opcodes(ByteView code) {
  return find_escapes<static_cast<std::uint8_t>(kRevealingForms[0].opcode[1])>(code);
}

std::vector<std::size_t> find_xgetbv_opcodes(ByteView code) {
  auto offsets = find_escapes<static_cast<std::uint8_t>(kXgetbv[1])>(code);
  std::erase_if(offsets,
                [&](std::size_t at) { return !text_of(code).substr(at).starts_with(kXgetbv); });
  return offsets;
}

std::vector<std::size_t> find_x87_store_opcodes(ByteView code) {
  const std::string_view text = text_of(code);
  std::vector<std::size_t> offsets;
  for (const RevealingForm& form : kRevealingForms) {
    if (form.kind == Revealing::Kind::lsl || form.kind == Revealing::Kind::xsave) continue;
    for (std::size_t at = text.find(form.opcode); at != std::string_view::npos;
         at = text.find(form.opcode, at + 1)) {
      const auto found = decode_revealing(code.subspan(at));
      if (found && found->kind == form.kind) offsets.push_back(at);
    }
  }
  return offsets;
}

}  // namespace twinvm::x86
