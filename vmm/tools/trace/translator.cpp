#include "tools/trace/translator.h"

#include <sys/mman.h>

#include <bit>
#include "base/error.h"
#include "tools/trace/host_faults.h"

namespace twinvm::trace {
namespace {

using enum Gpr;

constexpr std::size_t kCodeSize = 256 * kMiB;
constexpr std::size_t kContextSize = round_up(sizeof(Context), kPageSize);
constexpr std::size_t kLargestBlock = 64 * kKiB;
constexpr unsigned kEntryShift = 4;

static_assert(sizeof(Context::Page) == 1 << kEntryShift &&
              sizeof(Context::Link) == 1 << kEntryShift);

std::size_t count_touches(const Decoded& decoded, Step::Kind kind) {
  using enum Step::Kind;
  const bool stack = kind == push || kind == pop || kind == leave || kind == call || kind == ret;
  const bool named = decoded.memory() != nullptr && kind != address && kind != nothing;
  return (stack ? 1 : 0) + (named ? 1 : 0);
}

}  // namespace

Translator::Translator(std::uint64_t components)
    : components_(components),
      memory_(Mapping::anonymous(kContextSize + kCodeSize)),
      context_(*reinterpret_cast<Context*>(memory_.bytes().data())),
      out_(memory_.bytes().data() + kContextSize) {
  checked(::mprotect(out_.here(), kCodeSize, PROT_READ | PROT_WRITE | PROT_EXEC),
          "cannot get memory for translated code");
  catch_host_faults();
  write_routines();
}

void Translator::write_routines() {
  leave_ = out_.here();
  out_.mov(At{&context_.regs.rip}, rax);
  return_ = out_.here();
  out_.ret();

  // It is called with an address in RAX, and gives its place in RDX or else leaves.
  miss_ = out_.here();
  out_.op(Op::cmp, At{&context_.has_grant}, 0);
  const auto no_grant = out_.skip(If::equal);
  out_.op(Op::cmp, rax, At{&context_.granted});
  const auto other_address = out_.skip(If::not_equal);
  out_.mov(rdx, At{&context_.granted_place});
  out_.ret();
  out_.bind(no_grant);
  out_.bind(other_address);
  out_.mov(At{&context_.missed}, rax);
  out_.mov(At{&context_.has_missed}, rcx);
  out_.pop(At{&context_.left_at});
  out_.ret();

  const std::uint8_t* differs = out_.here();
  out_.jmp(At{&context_.past_goal});
  goal_check_ = out_.here();
  for (unsigned index = 0; index < cpu::kGeneralRegisters; ++index) {
    out_.mov(rax, field(index));
    out_.op(Op::cmp, rax, At{&(context_.goal.*cpu::kRegisters[index].field)});
    out_.jump(If::not_equal, differs);
  }
  out_.mov(rax, At{&context_.goal.rip});
  out_.jmp(leave_);
  first_block_ = out_.here();
}

bool Translator::is_full() const {
  return out_.here() > first_block_ + (kCodeSize - 2 * kLargestBlock);
}

void Translator::clear(const Defect& defect) {
  defect_ = defect;
  blocks_.clear();
  out_ = Assembler{first_block_};
}

const Block& Translator::translate(ByteView code, VirtualAddress address, PhysicalAddress place,
                                   VirtualAddress end, unsigned most) {
  Block& block = blocks_.emplace_back(Block{next_id_++, place});
  std::vector<Decoded> instructions;
  for (VirtualAddress at = address; at < end && block.steps.size() < most;
       at = block.steps.back().end()) {
    const std::optional<Decoded> decoded = Decoded::of(code.subspan(at - address), at);
    Step step =
        decoded ? decoded->step() : Step{at, 1, Step::Kind::invalid, 0, {}, {{0, cell::kCount}}};
    if (!step.is_translated() && !block.steps.empty()) break;
    block.steps.push_back(std::move(step));
    if (block.steps.back().is_translated()) instructions.push_back(*decoded);
    if (block.steps.back().kind >= Step::Kind::call) break;
  }
  block.bytes = copy_of(code.first(block.steps.back().end() - address));
  if (!instructions.empty()) write_block(block, instructions);
  return block;
}

void Translator::write_block(Block& block, std::span<const Decoded> instructions) {
  block_ = &block;
  touches_left_ = 0;
  for (std::size_t i = 0; i < instructions.size(); ++i)
    touches_left_ += count_touches(instructions[i], block.steps[i].kind);
  const auto ticks = static_cast<std::int32_t>(instructions.size());

  const std::uint8_t* too_long = out_.here();
  out_.mov(rax, block.address().value);
  out_.jmp(leave_);
  block.code = out_.here();
  out_.op(Op::cmp, At{&context_.ticks_left}, ticks);
  out_.jump(If::below, too_long);
  out_.op(Op::sub, At{&context_.ticks_left}, ticks);
  out_.mov(rcx, At{&context_.trace_end});
  out_.mov(rax, reinterpret_cast<std::uintptr_t>(&block));
  out_.mov(At{rcx, offsetof(Context::Header, block)}, rax);
  out_.mov(rax, field(rsp));
  out_.mov(At{rcx, offsetof(Context::Header, stack)}, rax);
  out_.op(Op::add, rcx, static_cast<std::int32_t>((1 + touches_left_) * sizeof(Touch)));
  out_.mov(At{&context_.trace_end}, rcx);

  host_has_flags_ = false;
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    write_step(instructions[i], block.steps[i]);
    block.code_ends.push_back(out_.here());
  }
  if (block.steps.back().kind < Step::Kind::call) write_jump(block.steps.back().end());
}

Assembler::At Translator::field(unsigned general) const {
  return At{&(context_.regs.*cpu::kRegisters.at(general).field)};
}

/// Into RAX, by way of RCX.
void Translator::write_address(const Decoded& decoded, const ZydisDecodedOperand& memory) {
  const std::optional<unsigned> base = general_index(memory.mem.base);
  const std::optional<unsigned> index = general_index(memory.mem.index);
  const std::int64_t offset = memory.mem.disp.value;
  if (base) {
    out_.mov(rax, field(*base));
  } else {
    out_.mov(rax, (memory.mem.base == ZYDIS_REGISTER_NONE ? 0 : decoded.end().value) + offset);
  }
  if (index) out_.mov(rcx, field(*index));
  if (index || (base && offset != 0)) {
    out_.lea(rax, At{rax, base ? static_cast<std::int32_t>(offset) : 0,
                     index ? std::optional{rcx} : std::nullopt,
                     index ? static_cast<unsigned>(std::countr_zero(memory.mem.scale)) : 0});
  }
  if (decoded.raw.address_width == 32) out_.zero_extend32(rax);
  const ZydisRegister segment = memory.mem.segment;
  if (memory.mem.type == ZYDIS_MEMOP_TYPE_MEM &&
      (segment == ZYDIS_REGISTER_FS || segment == ZYDIS_REGISTER_GS)) {
    out_.op(Op::add, rax, At{segment == ZYDIS_REGISTER_FS ? &context_.fs_base : &context_.gs_base});
  }
}

/// Turns the guest's address in RAX into the host's in RDX, and notes it. It spoils RCX and RSI.
void Translator::write_access(Block::Operand operand) {
  operand.step = block_->code_ends.size();
  block_->operands.push_back(operand);
  host_has_flags_ = false;

  out_.mov(rcx, rax);
  out_.shr(rcx, std::countr_zero(kPageSize) - kEntryShift);
  out_.op(Op::bit_and, rcx, (Context::kEntries - 1) << kEntryShift);
  out_.lea(rsi, At{operand.writes ? &context_.writable : &context_.readable});
  // An operand that reaches into the next page matches nothing.
  out_.lea(rdx, At{rax, operand.size - 1});
  out_.op(Op::bit_or, rdx, kPageSize - 1);
  out_.op(Op::cmp, rdx, At{rsi, offsetof(Context::Page, last), rcx});
  const auto hit = out_.skip(If::equal);
  out_.mov(rcx, block_->operands.size());
  out_.call(miss_);
  const auto granted = out_.skip();
  out_.bind(hit);
  out_.mov(rdx, At{rsi, offsetof(Context::Page, shift), rcx});
  out_.op(Op::add, rdx, rax);
  out_.bind(granted);

  const auto slot = -static_cast<std::int32_t>(touches_left_-- * sizeof(Touch));
  out_.mov(rcx, At{&context_.trace_end});
  out_.mov(At{rcx, slot}, rax);
  out_.mov(At{rcx, slot + static_cast<std::int32_t>(offsetof(Touch, place))}, rdx);
  out_.op(Op::add, rdx, At{&context_.ram});
}

void Translator::write_jump(VirtualAddress to) {
  const Context::Link& link = context_.links[Context::link_index(to)];
  out_.mov(rax, ~to.value);
  out_.op(Op::cmp, rax, At{&link.inverted});
  const auto unknown = out_.skip(If::not_equal);
  if (to.value != UINT64_MAX) out_.jmp(At{&link.code});
  out_.bind(unknown);
  out_.invert(rax);
  out_.jmp(leave_);
}

/// To RAX.
void Translator::write_computed_jump() {
  out_.mov(rcx, rax);
  out_.shr(rcx, std::countr_zero(Context::kEntries));
  out_.op(Op::bit_xor, rcx, rax);
  out_.op(Op::bit_and, rcx, Context::kEntries - 1);
  out_.shl(rcx, kEntryShift);
  out_.lea(rsi, At{&context_.links});
  out_.mov(rdx, rax);
  out_.op(Op::bit_xor, rdx, -1);
  out_.jump(If::equal, leave_);
  out_.op(Op::cmp, rdx, At{rsi, offsetof(Context::Link, inverted), rcx});
  out_.jump(If::not_equal, leave_);
  out_.jmp(At{rsi, offsetof(Context::Link, code), rcx});
}

/// It spoils RAX.
void Translator::load_flags() {
  if (std::exchange(host_has_flags_, true)) return;
  out_.movzx16(rax, At{&context_.overflow});
  out_.flags_from_ax();
}

void Translator::run(const std::uint8_t* code) {
  context_.left_at = nullptr;
  context_.has_missed = 0;
  const GuardedCode guard{{first_block_, kCodeSize}, return_, context_.left_at};
  call_with_vectors(code, context_.vectors, components_);
}

}  // namespace twinvm::trace
