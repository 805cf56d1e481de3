// The translation of each kind of instruction.

#include <algorithm>

#include <bitset>
#include "tools/trace/translator.h"

namespace twinvm::trace {
namespace {

using enum Gpr;

constexpr std::int32_t kWord = 8;
constexpr unsigned kStackPointer = static_cast<unsigned>(rsp);

/// Takes one of the registers that every encoding can name, and that is not `taken`.
Gpr take_spare(std::bitset<cpu::kGeneralRegisters>& taken) {
  constexpr std::array kSpare{rsi, rdi, rbx, rdx, rcx};
  const Gpr spare =
      *std::ranges::find_if(kSpare, [&](Gpr reg) { return !taken[static_cast<unsigned>(reg)]; });
  taken.set(static_cast<unsigned>(spare));
  return spare;
}

}  // namespace

void Translator::write_step(const Decoded& decoded, const Step& step) {
  const ZydisDecodedOperand& first = decoded.all[0];
  const bool direct = first.type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
  switch (step.kind) {
    case Step::Kind::plain: return write_plain(decoded, step);
    case Step::Kind::address:
      write_address(decoded, decoded.all[1]);
      if (decoded.raw.operand_width == 32) out_.zero_extend32(rax);
      out_.mov(field(general_index(first).value()), rax);
      return write_defect(step, {});
    case Step::Kind::push: write_value(decoded); return write_push(step);
    case Step::Kind::pop:
    case Step::Kind::leave: {
      const bool pops = step.kind == Step::Kind::pop;
      write_pop(field(pops ? rsp : rbp));
      out_.mov(pops ? field(general_index(first).value()) : field(rbp), rdi);
      return write_defect(step, {});
    }
    case Step::Kind::ret:
      write_pop(field(rsp));
      if (direct) out_.op(Op::add, field(rsp), static_cast<std::int32_t>(first.imm.value.u));
      write_defect(step, {});
      break;
    case Step::Kind::call:
    case Step::Kind::jump:
      if (!direct) write_value(decoded);
      if (step.kind == Step::Kind::call) {
        out_.mov(rbx, rdi);
        out_.mov(rdi, step.end().value);
        write_push(step);
        out_.mov(rdi, rbx);
      }
      if (direct) return write_jump(step.end() + first.imm.value.u);
      break;
    case Step::Kind::branch: return write_branch(decoded);
    default: return;
  }
  out_.mov(rax, rdi);
  write_computed_jump();
}

void Translator::write_plain(const Decoded& decoded, const Step& step) {
  std::bitset<cpu::kGeneralRegisters> loaded, stored, taken;
  for (const ZydisDecodedOperand& operand : decoded.operands()) {
    const std::optional<unsigned> index = general_index(operand);
    if (!index) continue;
    taken.set(*index);
    if (is_written(operand)) stored.set(*index);
    if (!decoded.only_writes(operand) || operand.size < 32) loaded.set(*index);
  }
  const Gpr pointer = take_spare(taken);
  const Gpr stack = take_spare(taken);
  const auto host_register = [&](unsigned index) {
    return index == kStackPointer ? stack : static_cast<Gpr>(index);
  };

  const ZydisDecodedOperand* memory = decoded.memory();
  if (memory != nullptr) {
    write_address(decoded, *memory);
    write_access({.size = static_cast<std::uint8_t>(memory->size / 8),
                  .reads = !decoded.only_writes(*memory),
                  .writes = is_written(*memory)});
    out_.mov(pointer, rdx);
  }
  const bool sets_flags = decoded.written_flags() != 0;
  if (decoded.raw.cpu_flags->tested != 0 ||
      (sets_flags && decoded.replaced_flags() != kStatusFlags))
    load_flags();
  for (unsigned index = 0; index < loaded.size(); ++index) {
    if (loaded[index]) out_.mov(host_register(index), field(index));
  }
  out_.emit(decoded.renamed(pointer, stack));
  for (unsigned index = 0; index < stored.size(); ++index) {
    if (stored[index]) out_.mov(field(index), host_register(index));
  }
  if (sets_flags) {
    out_.flags_to_ax();
    out_.mov16(At{&context_.overflow}, rax);
    host_has_flags_ = true;
  }
  write_defect(step,
               memory != nullptr && is_written(*memory) ? std::optional{pointer} : std::nullopt);
}

/// The first operand, into RDI.
void Translator::write_value(const Decoded& decoded) {
  const ZydisDecodedOperand& operand = decoded.all[0];
  if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) return out_.mov(rdi, operand.imm.value.u);
  if (const auto index = general_index(operand)) return out_.mov(rdi, field(*index));
  write_address(decoded, operand);
  write_access({.size = kWord, .reads = true});
  out_.mov(rdi, At{rdx});
}

/// Of RDI.
void Translator::write_push(const Step& step) {
  out_.mov(rax, field(rsp));
  out_.lea(rax, At{rax, -kWord});
  write_access({.size = kWord, .writes = true});
  out_.mov(At{rdx}, rdi);
  out_.mov(field(rsp), rax);
  write_defect(step, rdx);
}

/// Into RDI, from where a register points.
void Translator::write_pop(At from) {
  out_.mov(rax, from);
  write_access({.size = kWord, .reads = true});
  out_.mov(rdi, At{rdx});
  out_.lea(rax, At{rax, kWord});
  out_.mov(field(rsp), rax);
}

void Translator::write_branch(const Decoded& decoded) {
  constexpr std::uint8_t kConditionBits = 0xf;
  auto condition = static_cast<If>(decoded.raw.opcode & kConditionBits);
  if (decoded.raw.mnemonic == ZYDIS_MNEMONIC_LOOP) {
    out_.op(Op::sub, field(rcx), 1);
    condition = If::not_equal;
  } else if (decoded.raw.mnemonic == ZYDIS_MNEMONIC_JRCXZ) {
    out_.op(Op::cmp, field(rcx), 0);
    condition = If::equal;
  } else {
    load_flags();
  }
  const auto taken = out_.skip(condition);
  write_jump(decoded.end());
  out_.bind(taken);
  write_jump(decoded.end() + decoded.all[0].imm.value.u);
}

}  // namespace twinvm::trace
