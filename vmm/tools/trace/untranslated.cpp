// The instructions that a SoftProcessor has no translation for.

#include <asm/processor-flags.h>

#include <algorithm>

#include "base/error.h"
#include "base/finally.h"
#include "platforms/process/processors.h"
#include "tools/trace/soft_processor.h"
#include "tools/trace/translator.h"

namespace twinvm::trace {
namespace {

using process::Range;

std::uint64_t value_in(const cpu::Registers& regs, ZydisRegister reg) {
  const std::optional<unsigned> index = general_index(reg);
  return index ? regs.*cpu::kRegisters[*index].field : 0;
}

/// The lanes of a gather's or a scatter's index.
std::vector<std::int64_t> lanes_of(const Decoded& decoded, ZydisRegister reg,
                                   const cpu::VectorState& vectors) {
  const std::string_view name = decoded.mnemonic();
  const bool wide = name.find("erq") != std::string_view::npos;
  std::vector<std::int64_t> lanes;
  for (unsigned byte = 0; byte * 8 < ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg);
       byte += wide ? 8 : 4) {
    const std::size_t offset = cpu::VectorState::offset_of(ZydisRegisterGetId(reg), byte);
    lanes.push_back(wide ? load<std::int64_t>(bytes_of(vectors), offset)
                         : load<std::int32_t>(bytes_of(vectors), offset));
  }
  return lanes;
}

/// What a string instruction has passed, if its pointer went from one value to the other.
Range passed(std::uint64_t from, std::uint64_t to, std::uint64_t width) {
  return {VirtualAddress{std::min(from, to)}, VirtualAddress{std::max(from, to) + width}};
}

}  // namespace

/// False if it ends early, at a page that is not there.
bool SoftProcessor::add_accesses(Range range, bool reads, bool writes,
                                 std::vector<Access>& accesses) {
  for (VirtualAddress at = range.start; at < range.end; at = at.page_start() + kPageSize) {
    const auto place = find_place(at, writes ? Right::write : Right::read);
    if (!place) return false;
    accesses.push_back({at, *place, (range & process::page_around(at)).size(), reads, writes});
  }
  return true;
}

SoftProcessor::Stop SoftProcessor::run_string(const Block& block) {
  const Decoded decoded = Decoded::of(block.bytes, block.address()).value();
  cpu::Registers& regs = context_.regs;
  const std::uint64_t width = decoded.all[0].size / 8;
  const bool repeats =
      (decoded.raw.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPNE)) != 0;
  const bool copies = decoded.mnemonic().starts_with("movs");
  if ((regs.rflags & (X86_EFLAGS_DF | X86_EFLAGS_TF | X86_EFLAGS_AC)) != 0) return hand_over(block);

  std::uint64_t turns = repeats ? std::min(regs.rcx, kGiB) : 1;
  if (const Target* target = course_.target;
      target != nullptr && repeats && target->cpu.regs.rip == regs.rip) {
    const std::uint64_t to_goal = regs.rcx - target->cpu.regs.rcx;
    if (to_goal != 0 && to_goal < turns && regs.rdi + to_goal * width == target->cpu.regs.rdi)
      turns = to_goal;
  }
  const VirtualAddress to{regs.rdi}, from{regs.rsi};
  if (stops_before_writing(Range::of(to, turns * width))) return Arrival::watch;

  // How far a processor gets before a page fault is its own affair.
  std::vector<Access> sources, accesses;
  if (!add_accesses(Range::of(to, turns * width), false, true, accesses) ||
      (copies && !add_accesses(Range::of(from, turns * width), true, false, sources))) {
    return hand_over(block);
  }

  const auto byte_of = [&](const std::vector<Access>& side, std::uint64_t offset) {
    const Access& piece = side[(side.front().address.page_offset() + offset) / kPageSize];
    return host(piece.place) + (side.front().address + offset - piece.address);
  };
  // A copy that feeds on its own output is no memmove.
  if (copies && to - from < turns * width) return hand_over(block);
  for (std::uint64_t done = 0; done < turns * width;) {
    const std::uint64_t room =
        std::min(turns * width - done, kPageSize - (to + done).page_offset());
    const std::uint64_t size =
        copies ? std::min(room, kPageSize - (from + done).page_offset()) : room;
    std::uint8_t* out = byte_of(accesses, done);
    if (copies) std::memmove(out, byte_of(sources, done), size);
    for (std::uint64_t i = 0; !copies && i < size; ++i)
      out[i] = regs.rax >> ((done + i) & (width - 1)) * 8;
    done += size;
  }
  hold_stuck_bit();

  regs.rdi += turns * width;
  regs.rsi += copies ? turns * width : 0;
  regs.rcx -= repeats ? turns : 0;
  if (!repeats || regs.rcx == 0) regs.rip = decoded.end().value;
  if (std::ranges::any_of(accesses, [&](const Access& piece) {
        return code_pages_.contains(page_of(piece.place));
      })) {
    forget_lookups();
  }
  accesses.insert(accesses.begin(), sources.begin(), sources.end());
  if (observer_ != nullptr)
    observer_->ran({block, 1, now, VirtualAddress{regs.rsp}, nullptr, accesses});
  ++now;
  return {};
}

/// All the memory that an instruction may touch. A string instruction is left out.
std::vector<Range> SoftProcessor::reach_of(const Decoded& decoded) const {
  constexpr std::uint64_t kFrame = 256, kTable = 256;
  const cpu::Registers& regs = context_.regs;
  std::vector<Range> ranges;
  for (const ZydisDecodedOperand& operand : decoded.operands()) {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN)
      continue;
    const ZydisDecodedOperandMem& memory = operand.mem;
    VirtualAddress base{memory.base == ZYDIS_REGISTER_RIP ? decoded.end().value
                                                          : value_in(regs, memory.base)};
    base += memory.disp.value;
    if (memory.segment == ZYDIS_REGISTER_FS) base += context_.fs_base;
    if (memory.segment == ZYDIS_REGISTER_GS) base += context_.gs_base;
    const std::uint64_t size = std::max(operand.size / 8, 1);
    if (memory.type == ZYDIS_MEMOP_TYPE_VSIB) {
      for (const std::int64_t lane :
           lanes_of(decoded, memory.index, layout_.unpack(context_.vectors))) {
        ranges.push_back(Range::of(base + lane * memory.scale, size));
      }
    } else if (decoded.raw.mnemonic == ZYDIS_MNEMONIC_XLAT) {
      ranges.push_back(Range::of(base, kTable));
    } else if (memory.base == ZYDIS_REGISTER_RSP &&
               operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN) {
      const std::uint64_t below = decoded.raw.mnemonic == ZYDIS_MNEMONIC_ENTER ? kFrame : size;
      ranges.push_back({base - below, base + size});
    } else {
      base += value_in(regs, memory.index) * memory.scale;
      if (decoded.mnemonic().starts_with("bt") && general_index(decoded.all[1])) {
        const unsigned unused = 64 - decoded.all[1].size;
        const auto bit =
            static_cast<std::int64_t>(value_in(regs, decoded.all[1].reg.value) << unused) >> unused;
        base += (bit >> 3) & -size;
      }
      ranges.push_back(Range::of(
          base, decoded.mnemonic().starts_with('x') && size > kFrame ? layout_.size() : size));
    }
  }
  return ranges;
}

/// Has the replica's own processor make the one step of a block.
SoftProcessor::Stop SoftProcessor::hand_over(const Block& block) {
  const Step& step = block.steps.front();
  if (step.kind == Step::Kind::lost && observer_ != nullptr) {
    fail("the instruction at {:#x} cannot be followed; --scope machine needs no trace",
         step.address.value);
  }
  const std::optional<Decoded> decoded = Decoded::of(block.bytes, block.address());
  const bool is_string = decoded && decoded->raw.meta.category == ZYDIS_CATEGORY_STRINGOP;
  std::vector<Range> ranges =
      decoded && observer_ != nullptr && !is_string ? reach_of(*decoded) : std::vector<Range>{};
  const cpu::Registers before = context_.regs;
  store_state();
  const std::optional<cpu::Exit> exit = run_for_real(step);
  hold_stuck_bit();
  forget_lookups();

  if (observer_ != nullptr) {
    const cpu::Registers& after = replica_->vcpu().regs();
    for (const auto pointer : {&cpu::Registers::rsi, &cpu::Registers::rdi}) {
      if (is_string)
        ranges.push_back(passed(before.*pointer, after.*pointer, sizeof(std::uint64_t)));
    }
    std::vector<Access> accesses;
    for (const Range range : ranges) add_accesses(range, true, false, accesses);
    for (Access& access : accesses) access.writes = true;
    observer_->ran({block, 1, now, VirtualAddress{before.rsp}, nullptr, accesses,
                    step.kind != Step::Kind::system_call});
  }
  ++now;
  if (exit) return *exit;
  load_state();
  return {};
}

/// Nothing if the step was made without an exit. A HLT after it brings the processor back.
std::optional<cpu::Exit> SoftProcessor::run_for_real(const Step& step) {
  constexpr std::uint8_t kHalt = 0xf4;
  cpu::Vcpu& vcpu = replica_->vcpu();
  if (step.kind == Step::Kind::lost) return vcpu.run();
  const auto next = step.always_exits() ? std::nullopt : find_place(step.end(), Right::execute);
  std::uint8_t unused = 0;
  std::uint8_t& trap = next ? *host(*next) : unused;
  const Finally mend{[&trap, original = std::exchange(trap, kHalt)] { trap = original; }};

  // A call or a jump is handed over only to fault. Should it not, no trap is where it leads.
  const unsigned cpu = replica_->turn().value();
  const auto has_escaped = [&] {
    return cpus_->between_instructions(cpu) && vcpu.regs().rip != step.address.value &&
           vcpu.regs().rip != step.end().value;
  };
  cpu::Exit exit = vcpu.run();
  while (kicked(exit) && !has_escaped()) exit = vcpu.run();
  if (!next || kicked(exit) ||
      cpus_->faulting_instruction(cpu, x86::exception::kGeneralProtection) != step.end())
    return exit;
  vcpu.settle();
  cpus_->return_from_exception(cpu);
  return std::nullopt;
}

/// After a write that translated code has not made.
void SoftProcessor::hold_stuck_bit() {
  const auto* stuck = std::get_if<StuckBit>(&defect_);
  const auto* place = stuck != nullptr ? std::get_if<PhysicalAddress>(&stuck->byte) : nullptr;
  if (place != nullptr)
    *host(*place) = (*host(*place) & ~(1U << stuck->bit)) | (stuck->value ? 1U << stuck->bit : 0);
}

}  // namespace twinvm::trace
