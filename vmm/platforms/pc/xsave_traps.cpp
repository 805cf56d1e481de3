#include "platforms/pc/xsave_traps.h"

#include <asm/processor-flags.h>

#include <algorithm>

#include "backends/x86/emitter.h"
#include "backends/x86/xsave.h"
#include "engine/replica/virtual_memory.h"

namespace twinvm::pc {
namespace {

void save_again(const cpu::Vcpu& vcpu, Hardware& hardware) {
  const cpu::XsaveLayout& layout = hardware.system().xsave_layout();
  const std::uint64_t wanted = vcpu.regs().rax & layout.bits();
  const VirtualMemory view{hardware.memory, vcpu.special()};
  const VirtualAddress start{vcpu.regs().rdi};
  Bytes area = view.read(start, layout.size_for(wanted));
  if (area.size() != layout.size_for(wanted)) return;

  cpu::VectorState state = canonical(vcpu.vector_state());
  state.mxcsr_mask = load<std::uint32_t>(area, offsetof(cpu::VectorState, mxcsr_mask));
  layout.save(state, wanted, area);
  for (std::size_t done = 0; done < area.size();) {
    const PhysicalAddress place = view.translate(start + done).value();
    const std::size_t size = std::min(area.size() - done, kPageSize - place.page_offset());
    copy_bytes(ByteView{area}.subspan(done, size), hardware.memory.edit(place, size));
    done += size;
    // Only a corrupted guest has a page table in the area, but the rest may then be nowhere.
    if (!view.translate(start + done)) return;
  }
}

}  // namespace

void set_xsave_traps(const Landmarks& landmarks, Hardware& hardware, bool wanted) {
  if (!hardware.system().cpuid().is_amd()) return;
  x86::Emitter out{{}};
  out.out_al(x86::kXsavePort);
  for (const AfterXsave& site : landmarks.after_xsave) {
    const ByteView trap = out.code(), original = ByteView{site.code}.first(trap.size());
    const ByteSpan code = hardware.memory.edit(landmarks.physical(site.address), trap.size());
    if (same_bytes(code, wanted ? original : trap)) copy_bytes(wanted ? trap : original, code);
  }
}

void serve_xsave_trap(const Landmarks& landmarks, Hardware& hardware, unsigned cpu) {
  cpu::Vcpu& vcpu = hardware.vcpu(cpu);
  if (landmarks.after_xsave.empty() || !vcpu.settle()) return;
  const VirtualAddress trap{vcpu.regs().rip - x86::kTrapOutSize};
  const auto site = std::ranges::find(landmarks.after_xsave, trap, &AfterXsave::address);
  if (site == landmarks.after_xsave.end()) return;
  save_again(vcpu, hardware);

  constexpr std::uint64_t kCleared = X86_EFLAGS_CF | X86_EFLAGS_AF | X86_EFLAGS_SF | X86_EFLAGS_OF;
  cpu::Registers& regs = vcpu.edit_regs();
  regs.*cpu::kRegisters.at(site->operand).field = 0;
  regs.rflags = (regs.rflags & ~kCleared) | X86_EFLAGS_ZF | X86_EFLAGS_PF;
  regs.rip = trap.value + site->code.size();
}

}  // namespace twinvm::pc
