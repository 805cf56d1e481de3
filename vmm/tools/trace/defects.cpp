// What a lasting fault adds to the translation of an instruction.

#include <algorithm>

#include "backends/cpu/cpu_state.h"
#include "base/error.h"
#include "tools/trace/translator.h"

namespace twinvm::trace {
namespace {

/// One of the bitwise operations on a whole vector register, with a mask at RAX.
Bytes on_vector(bool flips, unsigned index, std::uint64_t components) {
  const bool avx512 = (components & cpu::VectorState::kAvx512) != 0;
  const bool avx = (components & cpu::VectorState::kAvx) != 0;
  constexpr std::array kAnd{ZYDIS_MNEMONIC_ANDPS, ZYDIS_MNEMONIC_VANDPS, ZYDIS_MNEMONIC_VPANDD};
  constexpr std::array kXor{ZYDIS_MNEMONIC_XORPS, ZYDIS_MNEMONIC_VXORPS, ZYDIS_MNEMONIC_VPXORD};
  constexpr std::array kClasses{ZYDIS_REGCLASS_XMM, ZYDIS_REGCLASS_YMM, ZYDIS_REGCLASS_ZMM};
  const std::size_t level = avx512 ? 2 : avx ? 1 : 0;

  ZydisEncoderRequest request{.machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
                              .mnemonic = (flips ? kXor : kAnd).at(level)};
  const auto add = [&](const ZydisEncoderOperand& operand) {
    request.operands[request.operand_count++] = operand;
  };
  const ZydisEncoderOperand reg{.type = ZYDIS_OPERAND_TYPE_REGISTER,
                                .reg = {ZydisRegisterEncode(kClasses.at(level), index)}};
  add(reg);
  if (avx512) add({.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg = {ZYDIS_REGISTER_K0}});
  if (avx) add(reg);
  add({.type = ZYDIS_OPERAND_TYPE_MEMORY,
       .mem = {.base = ZYDIS_REGISTER_RAX, .size = static_cast<ZyanU16>(16 << level)}});

  Bytes bytes(ZYDIS_MAX_INSTRUCTION_LENGTH);
  ZyanUSize size = bytes.size();
  if (!ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, bytes.data(), &size))) {
    fail("a lasting fault in vector register {} cannot be translated", index);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

void Translator::write_defect(const Step& step, std::optional<Gpr> stored) {
  if (const auto* wrong = std::get_if<WrongResults>(&defect_)) {
    const std::optional<Product>& product = step.product;
    if (step.operation != wrong->operation || !product || product->kind != wrong->kind ||
        wrong->bit >= product->bits)
      return;
    const std::uint8_t mask = 1U << wrong->bit % 8;
    if (product->cell) return write_change(*product->cell + wrong->bit / 8, UINT8_MAX, mask);
    out_.op8(Op::bit_xor, At{stored.value(), static_cast<std::int32_t>(wrong->bit / 8)}, mask);
    host_has_flags_ = false;
  } else if (const auto* stuck = std::get_if<StuckBit>(&defect_)) {
    const std::uint8_t mask = 1U << stuck->bit;
    if (const auto* cell = std::get_if<cell::Number>(&stuck->byte)) {
      const auto holds = [&](const RegisterUse& use) {
        return *cell >= use.first && *cell < use.first + use.count;
      };
      if (std::ranges::any_of(step.registers, holds))
        write_change(*cell, ~mask, stuck->value ? mask : 0);
    } else if (stored) {
      out_.mov(Gpr::rax, std::get<PhysicalAddress>(stuck->byte).value);
      out_.op(Op::add, Gpr::rax, At{&context_.ram});
      out_.op8(stuck->value ? Op::bit_or : Op::bit_and, At{Gpr::rax}, stuck->value ? mask : ~mask);
      host_has_flags_ = false;
    }
  }
}

/// It spoils RAX. A defect always changes the same byte of a vector register, so two masks will do.
void Translator::write_change(cell::Number cell, std::uint8_t kept, std::uint8_t flipped) {
  if (cell < cell::kVectors) {
    const At byte{static_cast<const std::uint8_t*>(field(cell / 8).object) + cell % 8};
    out_.op8(Op::bit_and, byte, kept);
    out_.op8(Op::bit_xor, byte, flipped);
    host_has_flags_ = false;
    return;
  }
  for (const bool flips : {false, true}) {
    auto& mask = context_.vector_masks.at(flips ? 1 : 0);
    mask.fill(flips ? 0 : UINT8_MAX);
    mask.at(cell % cell::kVectorSize) = flips ? flipped : kept;
    out_.lea(Gpr::rax, At{&mask});
    out_.emit(on_vector(flips, (cell - cell::kVectors) / cell::kVectorSize, components_));
  }
}

}  // namespace twinvm::trace
