#include "backends/cpu/cpu_state.h"

#include <asm/processor-flags.h>
#include <fmt/core.h>

#include <algorithm>

#include "backends/cpu/msr.h"

namespace twinvm::cpu {
namespace {

/// Clears what the processor keeps at its own discretion.
Bytes comparable(VectorState state) {
  state.x87_opcode = 0;
  state.x87_instruction = state.x87_operand = 0;
  state.mxcsr_mask = 0;
  state.reserved = {};
  state.in_use = 0;
  // Recordings made before there was AVX-512 hold checksums of only so much.
  const bool narrow = state.avx512 == Avx512State{};
  return copy_of(bytes_of(state).first(narrow ? VectorState::kSizeWithAvx : sizeof state));
}

/// Clears the leftovers of events that have been delivered.
Events comparable(const Events& events) {
  Events kept{};
  if (has_exception(events)) kept.exception = events.exception;
  if (events.interrupt.injected != 0) kept.interrupt = events.interrupt;
  kept.interrupt.shadow = events.interrupt.shadow;
  kept.nmi = events.nmi;
  return kept;
}

Registers without_io_privilege(Registers regs) {
  regs.rflags &= ~X86_EFLAGS_IOPL;
  return regs;
}

/// Clears all that a program neither sees nor depends on.
CpuState as_program_sees(const CpuState& state) {
  const auto visible = [](const Segment& segment) {
    return Segment{.base = segment.base, .selector = segment.selector};
  };
  const SpecialRegisters& all = state.special;
  CpuState seen{
      .regs = without_io_privilege(state.regs),
      .special = {visible(all.cs), visible(all.ds), visible(all.es), visible(all.fs),
                  visible(all.gs), visible(all.ss), visible(all.tr), visible(all.ldt), all.gdt,
                  all.idt, all.cr0, all.cr2, all.cr3, all.cr4, all.cr8, all.efer},
      .vector = state.vector,
      .xcr0 = state.xcr0,
      .events = state.events};
  for (const std::uint32_t index : msr::kOfSystemCalls) {
    std::ranges::copy_if(state.msrs, std::back_inserter(seen.msrs),
                         [&](const auto& entry) { return entry.first == index; });
  }
  return seen;
}

struct Part {
  std::string_view name;
  Bytes bytes;
};

std::array<Part, 7> comparable_parts(const CpuState& state) {
  if (state.of_program) return comparable_parts(as_program_sees(state));
  Bytes msrs;
  for (const auto& [index, value] : state.msrs) {
    std::ranges::copy(bytes_of(value), std::back_inserter(msrs));
  }
  return {{{"a general register", copy_of(bytes_of(cpu::comparable(state.regs)))},
           {"a segment or control register", copy_of(bytes_of(state.special))},
           {"a vector or x87 register", comparable(state.vector)},
           {"xcr0", copy_of(bytes_of(state.xcr0))},
           {"a pending event", copy_of(bytes_of(comparable(state.events)))},
           {"a debug register", copy_of(bytes_of(state.debug))},
           {"a model-specific register", msrs}}};
}

}  // namespace

std::size_t VectorState::offset_of(unsigned zmm, unsigned byte) {
  constexpr std::size_t kXmm = sizeof(Lane), kYmm = 2 * kXmm, kZmm = 2 * kYmm;
  if (zmm >= kRegisters) {
    return offsetof(VectorState, avx512.more_zmm) + (zmm - kRegisters) * kZmm + byte;
  }
  if (byte >= kYmm) return offsetof(VectorState, avx512.zmm_high) + zmm * kYmm + byte - kYmm;
  const std::size_t lanes =
      byte < kXmm ? offsetof(VectorState, xmm) : offsetof(VectorState, ymm_high);
  return lanes + zmm * kXmm + byte % kXmm;
}

Checksum CpuState::checksum() const {
  Checksum sum = 0;
  for (const Part& part : comparable_parts(*this)) sum = twinvm::checksum(part.bytes, sum);
  return sum;
}

Registers comparable(Registers regs) {
  regs.rflags &= ~X86_EFLAGS_RF;
  return regs;
}

std::string difference(const Registers& a, const Registers& b) {
  const Registers first = comparable(without_io_privilege(a));
  const Registers second = comparable(without_io_privilege(b));
  for (const auto& [name, field] : kRegisters) {
    if (first.*field != second.*field) {
      return fmt::format("{} ({:#x} against {:#x})", name, first.*field, second.*field);
    }
  }
  return {};
}

std::string difference(const CpuState& a, const CpuState& b) {
  if (std::string name = difference(a.regs, b.regs); !name.empty()) return name;
  const auto first = comparable_parts(a);
  const auto second = comparable_parts(b);
  for (std::size_t i = 0; i < first.size(); ++i) {
    const auto [here, there] = std::ranges::mismatch(first[i].bytes, second[i].bytes);
    if (here != first[i].bytes.end() || there != second[i].bytes.end()) {
      return fmt::format("{} (at byte {})", first[i].name, here - first[i].bytes.begin());
    }
  }
  return {};
}

}  // namespace twinvm::cpu
