// What an instruction does to the registers. Pruning rests on this, so doubt counts as a read.

#include <algorithm>

#include <bit>
#include <functional>
#include "backends/x86/xsave.h"
#include "tools/trace/decoded.h"

namespace twinvm::trace {
namespace {

constexpr cell::Number kLaneSize = 16;

std::optional<RegisterUse> cells_of(ZydisRegister reg) {
  const cell::Number size = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg) / 8;
  if (const auto index = general_index(reg)) {
    const bool high = reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
    return RegisterUse{static_cast<cell::Number>(cell::general(*index) + (high ? 1 : 0)), size};
  }
  if (is_vector(reg)) return RegisterUse{cell::vector(ZydisRegisterGetId(reg)), size};
  if (ZydisRegisterGetClass(reg) != ZYDIS_REGCLASS_MASK) return std::nullopt;
  return RegisterUse{static_cast<cell::Number>(cell::kMasks + 8 * ZydisRegisterGetId(reg)), 8};
}

/// Such as `xor eax, eax`, whose result is the same whatever the register held.
bool ignores_its_sources(const Decoded& decoded) {
  constexpr std::array kClearing{ZYDIS_MNEMONIC_XOR,    ZYDIS_MNEMONIC_SUB,   ZYDIS_MNEMONIC_PXOR,
                                 ZYDIS_MNEMONIC_XORPS,  ZYDIS_MNEMONIC_XORPD, ZYDIS_MNEMONIC_VPXOR,
                                 ZYDIS_MNEMONIC_VXORPS, ZYDIS_MNEMONIC_VXORPD};
  if (std::ranges::count(kClearing, decoded.raw.mnemonic) == 0 ||
      decoded.raw.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX) {
    return false;
  }
  const auto sources = decoded.operands().subspan(decoded.raw.operand_count_visible - 2, 2);
  return sources[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
         sources[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
         sources[0].reg.value == sources[1].reg.value;
}

/// Whether it works on one floating-point number, at the low end of its registers.
bool is_scalar(const Decoded& decoded, const ZydisDecodedOperand& operand) {
  const std::string_view name = decoded.mnemonic();
  return (name.ends_with("sd") || name.ends_with("ss") || name.ends_with("2si")) &&
         (operand.element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
          operand.element_type == ZYDIS_ELEMENT_TYPE_FLOAT64);
}

void add_register(const Decoded& decoded, const ZydisDecodedOperand& operand,
                  std::vector<RegisterUse>& uses) {
  std::optional<RegisterUse> use = cells_of(operand.reg.value);
  if (!use) return;
  const bool keeps_the_rest =
      decoded.raw.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY || !is_written(operand);
  if (is_vector(operand.reg.value) && is_scalar(decoded, operand) && keeps_the_rest)
    use->count = operand.size / 8;
  const bool clears = ignores_its_sources(decoded);
  const bool whole = operand.size == use->count * 8;
  const bool replaces = clears ? is_written(operand) : decoded.only_writes(operand) && whole;
  if (clears && !replaces) return;
  if (is_written(operand) && general_index(operand) && use->count == 4) {
    // Its upper half is cleared, and not read. That is not sure if the write is not.
    const bool sure = replaces || operand.actions == ZYDIS_OPERAND_ACTION_READWRITE;
    uses.push_back({static_cast<cell::Number>(use->first + 4), 4, !sure});
  }
  if (is_written(operand) && is_vector(operand.reg.value) &&
      decoded.raw.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) {
    uses.push_back({static_cast<cell::Number>(use->first + use->count),
                    static_cast<cell::Number>(cell::kVectorSize - use->count), false});
  }
  use->reads = !replaces;
  uses.push_back(*use);
}

void add_flags(std::uint32_t flags, bool reads, std::vector<RegisterUse>& uses) {
  for (flags &= kStatusFlags | ZYDIS_CPUFLAG_DF; flags != 0; flags &= flags - 1) {
    uses.push_back({static_cast<cell::Number>(cell::kFlags + std::countr_zero(flags)), 1, reads});
  }
}

std::vector<RegisterUse> uses_of_system_call() {
  std::vector<RegisterUse> uses;
  for (const ZydisRegister reg :
       {ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
        ZYDIS_REGISTER_R10, ZYDIS_REGISTER_R8, ZYDIS_REGISTER_R9, ZYDIS_REGISTER_RSP}) {
    uses.push_back(cells_of(reg).value());
  }
  add_flags(UINT32_MAX, true, uses);
  for (const ZydisRegister reg : {ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_R11}) {
    uses.emplace_back(cells_of(reg).value()).reads = false;
  }
  return uses;
}

std::vector<RegisterUse> uses_of(const Decoded& decoded, Step::Kind kind) {
  const ZydisInstructionCategory category = decoded.raw.meta.category;
  if (kind == Step::Kind::nothing) return {};
  if (kind == Step::Kind::system_call) return uses_of_system_call();
  // A trap stands for some other instruction.
  if (category == ZYDIS_CATEGORY_XSAVE || category == ZYDIS_CATEGORY_XSAVEOPT ||
      category == ZYDIS_CATEGORY_IO || decoded.mnemonic().starts_with("fxsave") ||
      decoded.mnemonic().starts_with("fxrstor")) {
    return {{0, cell::kCount}};
  }

  std::vector<RegisterUse> uses;
  for (const ZydisDecodedOperand& operand : decoded.operands()) {
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) add_register(decoded, operand, uses);
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY) continue;
    for (const ZydisRegister reg : {operand.mem.base, operand.mem.index}) {
      if (const auto use = cells_of(reg)) uses.push_back(*use);
    }
  }
  if (decoded.mnemonic().starts_with("vzero")) {
    const cell::Number kept = decoded.raw.mnemonic == ZYDIS_MNEMONIC_VZEROUPPER ? kLaneSize : 0;
    for (unsigned index = 0; index < 16; ++index) {
      uses.push_back({static_cast<cell::Number>(cell::vector(index) + kept),
                      static_cast<cell::Number>(cell::kVectorSize - kept), false});
    }
  }
  const std::uint32_t replaced = decoded.replaced_flags();
  add_flags(decoded.raw.cpu_flags->tested | (decoded.written_flags() & ~replaced), true, uses);
  add_flags(replaced, false, uses);
  std::stable_partition(uses.begin(), uses.end(), std::mem_fn(&RegisterUse::reads));
  return uses;
}

Step::Vectors vectors_of(const Decoded& decoded) {
  const bool trap = decoded.raw.mnemonic == ZYDIS_MNEMONIC_OUT &&
                    decoded.all[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
                    (decoded.all[0].imm.value.u == x86::kXsavePort ||
                     decoded.all[0].imm.value.u == x86::kXsaveWithRexPort);
  if (trap || decoded.mnemonic().starts_with("xsave")) return Step::Vectors::saves;
  return decoded.mnemonic().starts_with("xrstor") ? Step::Vectors::restores
                                                  : Step::Vectors::nothing;
}

std::optional<Product> product_of(const Decoded& decoded, Step::Kind kind) {
  using enum ResultClass;
  if (kind == Step::Kind::push) return Product{store, {}, 64};
  const ZydisDecodedOperand& to = decoded.all[0];
  if (kind == Step::Kind::pop) return Product{load, cell::general(general_index(to).value()), 64};
  if ((kind != Step::Kind::plain && kind != Step::Kind::address) || decoded.operands().empty())
    return std::nullopt;

  const ZydisInstructionCategory category = decoded.raw.meta.category;
  const bool moves = category == ZYDIS_CATEGORY_DATAXFER || category == ZYDIS_CATEGORY_BROADCAST;
  if (to.type == ZYDIS_OPERAND_TYPE_MEMORY && is_written(to)) {
    return Product{
        moves || to.size > 64 || category == ZYDIS_CATEGORY_X87_ALU ? store : integer, {}, to.size};
  }
  // MUL and DIV name only their source.
  const auto written =
      std::ranges::find_if(decoded.operands(), [](const ZydisDecodedOperand& operand) {
        return is_written(operand) &&
               (general_index(operand) ||
                (operand.type == ZYDIS_OPERAND_TYPE_REGISTER && is_vector(operand.reg.value)));
      });
  if (written == decoded.operands().end() || (moves && decoded.memory() == nullptr))
    return std::nullopt;
  const cell::Number first = cells_of(written->reg.value).value().first;
  if (moves) return Product{load, first, std::min(written->size, decoded.memory()->size)};
  if (general_index(*written)) return Product{integer, first, written->size};
  return is_scalar(decoded, *written) ? Product{floating, first, written->element_size}
                                      : Product{vector, first, written->size};
}

}  // namespace

Step Decoded::step() const {
  const Step::Kind its_kind = kind();
  return {address,
          raw.length,
          its_kind,
          static_cast<std::uint16_t>(raw.mnemonic),
          product_of(*this, its_kind),
          uses_of(*this, its_kind),
          vectors_of(*this),
          memory() != nullptr && is_written(*memory()) && !surely_writes(*memory())};
}

}  // namespace twinvm::trace
