#include "tools/trace/soft_processor.h"

#include <asm/processor-flags.h>

#include <algorithm>

#include <bit>
#include "platforms/process/platform.h"
#include "tools/trace/translator.h"

namespace twinvm::trace {
namespace {

constexpr std::uint64_t kLowFlags = kStatusFlags & UINT8_MAX;

}  // namespace

SoftProcessor::SoftProcessor(const cpu::System& system, Observer* observer)
    : layout_(system.xsave_layout()),
      observer_(observer),
      translator_(std::make_unique<Translator>(layout_.bits())),
      context_(translator_->context()) {}

SoftProcessor::~SoftProcessor() = default;

void SoftProcessor::set_defect(const Defect& defect) {
  forget_lookups();
  blocks_.clear();
  translator_->clear(defect_ = defect);
}

std::variant<cpu::Exit, Arrival> SoftProcessor::run(Replica& replica, const Course& course) {
  replica_ = &replica;
  cpus_ = &dynamic_cast<process::ProcessPlatform&>(replica.platform()).tree().cpus;
  course_ = course;
  began_ = now;
  cpu::Vcpu& vcpu = replica.vcpu();
  if (!vcpu.settle() || !cpus_->in_program(replica.turn().value()) || vcpu.taking_exception())
    return vcpu.run();

  forget_lookups();
  context_.ram = replica.memory().page(0).data();
  if (course.target != nullptr) context_.goal = course.target->cpu.regs;
  load_state();
  if (observer_ != nullptr) observer_->resume(context_.regs);
  Stop stop;
  while (!stop) stop = advance();
  if (std::holds_alternative<Arrival>(*stop)) {
    store_state();
    if (observer_ != nullptr) observer_->pause(context_.regs);
  }
  return std::move(*stop);
}

SoftProcessor::Stop SoftProcessor::advance() {
  if ((now != began_ || course_.may_be_there) && is_at_target()) return Arrival::target;
  if (now >= course_.limit) return Arrival::limit;
  if (now != began_ && course_.until != kNever && Clock::now() >= course_.until)
    return Arrival::time;
  if (translator_->is_full()) set_defect(Defect{defect_});

  const VirtualAddress rip{context_.regs.rip};
  const Block* block = find_block(rip, Block::kMostSteps);
  if (block == nullptr) {
    ++now;
    store_state();
    if (observer_ != nullptr) observer_->pause(context_.regs);
    return run_for_real({.address = rip, .kind = Step::Kind::invalid}).value();
  }
  const bool stops = observer_ != nullptr && observer_->enter(*block, context_.regs);
  if (block->steps.front().kind == Step::Kind::string) return run_string(*block);
  // Only the real processor heeds these flags.
  if (block->code == nullptr || (context_.regs.rflags & (X86_EFLAGS_TF | X86_EFLAGS_AC)) != 0) {
    return hand_over(*find_block(rip, 1));
  }
  if (!stops) link(*block);
  return run_block(block->steps.size() <= course_.limit - now ? *block : *find_block(rip, 1));
}

SoftProcessor::Stop SoftProcessor::run_block(const Block& block) {
  context_.ticks_left = std::min(Context::kMostTicksAtOnce, course_.limit - now);
  context_.trace_end = context_.trace.data();
  translator_->run(block.code);
  const Block* unfinished = report({});
  return unfinished == nullptr ? Stop{} : serve_miss(*unfinished);
}

/// Takes in the trace. If its last block was left half way, returns that, and sets RIP there.
const Block* SoftProcessor::report(std::span<const Access> split) {
  for (const Touch* next = context_.trace.data(); next != context_.trace_end;) {
    const auto header = std::bit_cast<Context::Header>(*next);
    const Block& block = *header.block;
    Passage passage{block,        static_cast<unsigned>(block.steps.size()), now,
                    header.stack, split.empty() ? next + 1 : nullptr,        split};
    next += 1 + block.operands.size();
    const bool cut = next == context_.trace_end && context_.left_at != nullptr;
    if (cut) {
      passage.steps =
          std::ranges::upper_bound(block.code_ends, context_.left_at) - block.code_ends.begin();
      context_.regs.rip = block.steps.at(passage.steps).address.value;
    }
    now += passage.steps;
    if (observer_ != nullptr && passage.steps != 0) observer_->ran(passage);
    if (cut) return &block;
  }
  return nullptr;
}

SoftProcessor::Stop SoftProcessor::serve_miss(const Block& block) {
  const VirtualAddress rip{context_.regs.rip};
  if (context_.has_missed == 0) return hand_over(*find_block(rip, 1));

  const Block::Operand operand = block.operands.at(context_.has_missed - 1);
  const VirtualAddress address = context_.missed;
  const auto place = find_place(address, operand.writes ? Right::write : Right::read);
  if (!place) return hand_over(*find_block(rip, 1));
  if (address.page_offset() + operand.size > kPageSize ||
      (operand.writes &&
       (is_watched(process::page_around(address)) || code_pages_.contains(page_of(*place))))) {
    return run_granted(operand, address);
  }
  keep_page(address, *place, operand.writes);
  return {};
}

/// Makes one instruction whose operand has to be looked at each time, on a copy of that operand.
SoftProcessor::Stop SoftProcessor::run_granted(const Block::Operand& operand,
                                               VirtualAddress address) {
  const process::Range range = process::Range::of(address, operand.size);
  if (operand.writes && stops_before_writing(range)) return Arrival::watch;
  const Block& block = *find_block(VirtualAddress{context_.regs.rip}, 1);
  std::vector<Access> pieces;
  if (!add_accesses(range, operand.reads, operand.writes, pieces)) return hand_over(block);

  // It is aligned as the operand is, so that the same instructions fault.
  alignas(cell::kVectorSize) std::array<std::uint8_t, 2 * cell::kVectorSize> room{};
  std::uint8_t* copy = room.data() + address.value % cell::kVectorSize;
  for (const Access& piece : pieces)
    std::memcpy(copy + (piece.address - address), host(piece.place), piece.size);
  context_.granted = address;
  context_.granted_place =
      reinterpret_cast<std::uintptr_t>(copy) - reinterpret_cast<std::uintptr_t>(context_.ram);
  context_.has_grant = 1;
  context_.ticks_left = 1;
  context_.trace_end = context_.trace.data();
  translator_->run(block.code);
  context_.has_grant = 0;

  if (context_.left_at != nullptr) {
    report({});
    const bool other_operand = context_.has_missed != 0 &&
                               context_.missed.page_offset() + sizeof(std::uint64_t) <= kPageSize &&
                               !is_watched(process::page_around(context_.missed));
    return other_operand ? serve_miss(block) : hand_over(block);
  }
  std::vector<Access> all;
  for (const Touch* touch = &context_.trace[1]; const Block::Operand& each : block.operands) {
    if (touch->address == address) {
      all.insert(all.end(), pieces.begin(), pieces.end());
    } else {
      all.push_back({touch->address, touch->place, each.size, each.reads, each.writes});
    }
    ++touch;
  }
  for (const Access& piece : operand.writes ? pieces : std::vector<Access>{}) {
    std::memcpy(host(piece.place), copy + (piece.address - address), piece.size);
    if (code_pages_.contains(page_of(piece.place))) forget_lookups();
  }
  hold_stuck_bit();
  report(all);
  return {};
}

/// As far as the registers and the target's terms can tell.
bool SoftProcessor::is_at_target() {
  const Target* target = course_.target;
  if (target == nullptr || context_.regs.rip != target->cpu.regs.rip ||
      !cpu::difference(settled_regs(), target->cpu.regs).empty()) {
    return false;
  }
  const auto holds = [&](const Term& term) {
    if (term.kind != Term::Kind::memory) return true;
    const VirtualAddress address{term.where};
    const auto place = find_place(address, Right::read);
    return !place || address.page_offset() + sizeof term.value > kPageSize ||
           std::memcmp(host(*place), &term.value, sizeof term.value) == 0;
  };
  return std::ranges::all_of(target->terms, holds) &&
         same_bytes(bytes_of(cpu::canonical(layout_.unpack(context_.vectors))),
                    bytes_of(cpu::canonical(target->cpu.vector)));
}

void SoftProcessor::load_state() {
  const cpu::Vcpu& vcpu = replica_->vcpu();
  context_.regs = vcpu.regs();
  context_.low_flags = context_.regs.rflags & kLowFlags;
  context_.overflow = (context_.regs.rflags & X86_EFLAGS_OF) != 0 ? 1 : 0;
  context_.fs_base = vcpu.special().fs.base;
  context_.gs_base = vcpu.special().gs.base;
  cpu::VectorState vectors = cpu::canonical(vcpu.vector_state());
  vectors.mxcsr &= process::kMxcsrBits;
  copy_bytes(layout_.pack(vectors), context_.vectors);
}

cpu::Registers& SoftProcessor::settled_regs() {
  std::uint64_t& flags = context_.regs.rflags;
  flags = (flags & ~std::uint64_t{kStatusFlags}) | (context_.low_flags & kLowFlags) |
          (context_.overflow != 0 ? X86_EFLAGS_OF : 0);
  return context_.regs;
}

void SoftProcessor::store_state() {
  cpu::Vcpu& vcpu = replica_->vcpu();
  vcpu.edit_regs() = settled_regs();
  vcpu.set_vector_state(cpu::canonical(layout_.unpack(context_.vectors)));
}

}  // namespace twinvm::trace
