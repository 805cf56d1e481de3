#include "platforms/process/processors.h"

#include <asm/processor-flags.h>
#include <cpuid.h>
#include <sys/mman.h>

#include "backends/cpu/msr.h"
#include "backends/x86/emitter.h"
#include "backends/x86/xsave.h"
#include "platforms/process/layout.h"

namespace twinvm::process {
namespace {

using namespace x86::paging;
using namespace x86::exception;

// The system chunk holds a page of stubs, a page of descriptor tables, and for each processor a
// page with its task state at the bottom and its exception stack at the top.
constexpr unsigned kVectors = 32;
constexpr std::size_t kStubSize = 16;
constexpr VirtualAddress kStubs = layout::kSystem;
constexpr VirtualAddress kSystemCallStub = kStubs + kVectors * kStubSize;
constexpr VirtualAddress kGates = kStubs + kPageSize;
constexpr VirtualAddress kSegments = kGates + kPageSize / 2;

constexpr VirtualAddress task_of(unsigned cpu) { return kGates + (1 + cpu) * kPageSize; }
static_assert(task_of(Processors::kMost) <= cpu::Vm::kReservedAddresses);

/// Of the exception whose stub a processor is in. Anywhere else it is at least kVectors.
std::uint64_t vector_of(const cpu::Vcpu& vcpu) {
  return (vcpu.regs().rip - kStubs.value) / kStubSize;
}

constexpr std::uint16_t kKernelCode = 0x10, kKernelData = 0x18, kTask = 0x40;
constexpr std::uint8_t kCodeType = 0xb, kDataType = 0x3, kBusyTaskType = 0xb, kGateType = 0xe;
constexpr std::uint8_t kUserRing = 3;
constexpr std::uint64_t kSystemCallEnable = 1 << 0, kLongMode = 1 << 8, kLongModeActive = 1 << 10,
                        kNoExecuteEnable = 1 << 11;  // In EFER.

constexpr cpu::Segment user_segment(std::uint16_t selector, std::uint8_t type) {
  const bool code = type == kCodeType;
  return {.limit = UINT32_MAX,
          .selector = selector,
          .type = type,
          .present = 1,
          .dpl = kUserRing,
          .db = !code,
          .s = 1,
          .l = code,
          .g = 1};
}

/// A flat segment. It is marked accessed, so that the processor never writes to the table.
constexpr std::uint64_t descriptor(std::uint64_t type, std::uint64_t ring) {
  constexpr std::uint64_t kFlatAndPresent = 0x008f'9000'0000'ffff;
  constexpr std::uint64_t k64Bit = 1ULL << 53, k32Bit = 1ULL << 54;
  return kFlatAndPresent | type << 40 | ring << 45 | (type == kCodeType ? k64Bit : k32Bit);
}

/// Gives a processor its APIC id. One without a topology, as in format 1, tells none apart.
void add_number(const cpu::Cpuid& cpuid, unsigned cpu, cpu::CpuidEntry& entry) {
  if (cpuid.query(cpu::leaf::kTopology).function == 0) return;
  if (entry.function == cpu::leaf::kFeatures) entry.ebx |= cpu << 24;
  if (entry.function == cpu::leaf::kTopology) entry.edx = cpu;
}

}  // namespace

int Exception::access() const {
  return (code & kFetch) != 0 ? PROT_EXEC : (code & kWrite) != 0 ? PROT_WRITE : PROT_READ;
}

std::uint64_t user_flags(std::uint64_t flags) {
  constexpr std::uint64_t kChosen = X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_AF | X86_EFLAGS_ZF |
                                    X86_EFLAGS_SF | X86_EFLAGS_TF | X86_EFLAGS_DF | X86_EFLAGS_OF |
                                    X86_EFLAGS_AC | X86_EFLAGS_ID;
  // Traps need their ports. Software KVM honours only the task's port map, and QEMU only IOPL.
  return (flags & kChosen) | X86_EFLAGS_FIXED | X86_EFLAGS_IF | X86_EFLAGS_IOPL;
}

Processors::Processors(Hardware& hardware, Spaces& spaces) : hardware_(hardware), spaces_(spaces) {
  for (unsigned cpu = 1; cpu < count(); ++cpu) {
    cpu::Cpuid own = system().cpuid();
    for (cpu::CpuidEntry& entry : own.entries) add_number(system().cpuid(), cpu, entry);
    hardware.vcpu(cpu).set_cpuid(own);
  }
}

void Processors::set_up() {
  tables().bind(chunk_around(layout::kSystem), false);
  tables().point(page_around(kStubs), tables().frame_of(kStubs), kPresent | kUser);
  tables().point({kGates, task_of(count())}, tables().frame_of(kGates),
                 kPresent | kWritable | kNoExecute);
  write_stubs();
  for (unsigned cpu = 0; cpu < count(); ++cpu) {
    write_task(cpu);
    set_up_registers(cpu);
  }
}

ByteSpan Processors::edit(VirtualAddress address, std::size_t size) {
  return hardware_.memory.edit(tables().frame_of(address), size);
}

void Processors::write_stubs() {
  constexpr std::uint8_t kHalt = 0xf4;
  std::ranges::fill(edit(kStubs, kPageSize), kHalt);
  const auto write_stub = [&](VirtualAddress address, std::uint8_t port) {
    x86::Emitter stub{address};
    stub.out_al(port);
    copy_bytes(stub.code(), edit(address, kStubSize));
  };
  write_stub(kSystemCallStub, kSystemCallPort);

  for (unsigned vector = 0; vector < kVectors; ++vector) {
    const VirtualAddress stub = kStubs + vector * kStubSize;
    const bool instruction = vector == kBreakpoint || vector == kOverflow;
    write_stub(stub, kExceptionPort);
    store(edit(kGates, kPageSize), vector * sizeof(Gate),
          Gate{.target_low = static_cast<std::uint16_t>(stub.value),
               .selector = kKernelCode,
               .type = kGateType,
               .ring = instruction ? kUserRing : std::uint8_t{0},
               .present = 1,
               .target_middle = static_cast<std::uint16_t>(stub.value >> 16),
               .target_high = stub.value >> 32});
  }

  const ByteSpan segments = edit(kSegments, kTask);
  store(segments, kKernelCode, descriptor(kCodeType, 0));
  store(segments, kKernelData, descriptor(kDataType, 0));
  store(segments, kUserCode - kUserRing, descriptor(kCodeType, kUserRing));
  store(segments, kUserData - kUserRing, descriptor(kDataType, kUserRing));
}

void Processors::write_task(unsigned cpu) {
  TaskState task{.ring_0_stack = task_of(cpu + 1).value,
                 .port_map_offset = offsetof(TaskState, port_map)};
  task.port_map.fill(UINT8_MAX);
  for (unsigned port = x86::kFirstTrapPort; port <= x86::kXsaveWithRexPort; ++port) {
    if (port == kExceptionPort) continue;
    task.port_map.at(port / 8) &= ~(1U << port % 8);
  }
  store(edit(task_of(cpu), kPageSize), 0, task);
}

void Processors::set_up_registers(unsigned cpu) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  const std::uint64_t components = system().cpuid().xsave_components();
  cpu::SpecialRegisters& special = vcpu.edit_special();
  special.cr0 =
      X86_CR0_PE | X86_CR0_MP | X86_CR0_ET | X86_CR0_NE | X86_CR0_WP | X86_CR0_AM | X86_CR0_PG;
  special.cr3 = tables().root().value;
  special.cr4 = X86_CR4_PAE | X86_CR4_TSD | X86_CR4_OSFXSR | X86_CR4_OSXMMEXCPT |
                (components != 0 ? X86_CR4_OSXSAVE : 0) |
                (has_base_instructions() ? X86_CR4_FSGSBASE : 0);
  special.efer = kSystemCallEnable | kLongMode | kLongModeActive | kNoExecuteEnable;
  special.gdt = {.base = kSegments.value, .limit = kTask - 1};
  special.idt = {.base = kGates.value, .limit = kVectors * sizeof(Gate) - 1};
  special.tr = {.base = task_of(cpu).value,
                .limit = sizeof(TaskState) - 1,
                .selector = kTask,
                .type = kBusyTaskType,
                .present = 1};
  special.ds = special.es = special.fs = special.gs = special.ldt = {.unusable = 1};
  special.cs = user_segment(kUserCode, kCodeType);
  special.ss = user_segment(kUserData, kDataType);
  vcpu.edit_regs() = {.rflags = user_flags(0)};
  vcpu.settle();

  if (components != 0) vcpu.set_xcr0(components);
  vcpu.set_msr(cpu::msr::kStar,
               std::uint64_t{kUserCode - 16} << 48 | std::uint64_t{kKernelCode} << 32);
  vcpu.set_msr(cpu::msr::kLstar, kSystemCallStub.value);
  vcpu.set_msr(cpu::msr::kSyscallMask, X86_EFLAGS_TF | X86_EFLAGS_IF | X86_EFLAGS_AC);
}

void Processors::enter_ring_3(unsigned cpu) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  if (vcpu.special().cs.selector == kUserCode && vcpu.special().ss.selector == kUserData) return;
  vcpu.edit_special().cs = user_segment(kUserCode, kCodeType);
  vcpu.edit_special().ss = user_segment(kUserData, kDataType);
}

bool Processors::return_from_system_call(unsigned cpu) {
  cpu::Registers& regs = hardware_.vcpu(cpu).edit_regs();
  if (regs.rip - kSystemCallStub.value >= kStubSize) return false;
  regs.rip = regs.rcx;
  regs.rflags = regs.r11 = user_flags(regs.r11);
  enter_ring_3(cpu);
  return true;
}

std::optional<Exception> Processors::return_from_exception(unsigned cpu) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  const std::uint64_t vector = vector_of(vcpu);
  const ByteSpan stack = edit(task_of(cpu + 1) - sizeof(Frame), sizeof(Frame));
  const auto frame = twinvm::load<Frame>(stack);
  if (vector >= kVectors || frame.cs % 4 != kUserRing) return std::nullopt;
  // This also gives a code of 0 to the next exception that pushes none.
  std::ranges::fill(stack, 0);

  cpu::Registers& regs = vcpu.edit_regs();
  regs.rip = frame.rip;
  regs.rsp = frame.rsp;
  regs.rflags = user_flags(frame.rflags);
  enter_ring_3(cpu);
  const std::uint64_t address = std::exchange(vcpu.edit_special().cr2, 0);
  return Exception{static_cast<Vector>(vector), frame.code,
                   VirtualAddress{vector == kPageFault ? address : 0}};
}

cpu::Registers Processors::at_exit(unsigned cpu) const {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  if (vector_of(vcpu) > kVectors) {
    vcpu.settle();
    return vcpu.regs();
  }
  // The flags of a stub are never used, and it may stand before or after its OUT.
  cpu::Registers regs = vcpu.regs();
  regs.rip = round_down(regs.rip, kStubSize);
  regs.rflags = 0;
  if (regs.rip == kSystemCallStub.value) regs.r11 = user_flags(regs.r11);
  return regs;
}

std::optional<VirtualAddress> Processors::faulting_instruction(unsigned cpu, Vector vector) const {
  if (vector_of(hardware_.vcpu(cpu)) != vector) return std::nullopt;
  const PhysicalAddress frame = tables().frame_of(task_of(cpu + 1) - sizeof(Frame));
  return VirtualAddress{twinvm::load<Frame>(hardware_.memory.view(frame, sizeof(Frame))).rip};
}

bool Processors::in_program(unsigned cpu) const {
  const cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  return vcpu.special().cs.dpl == kUserRing &&
         !page_around(kStubs).contains(VirtualAddress{vcpu.regs().rip});
}

bool Processors::between_instructions(unsigned cpu) {
  return hardware_.vcpu(cpu).interruptible() && in_program(cpu);
}

Context Processors::save(unsigned cpu) const {
  const cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  Context context{vcpu.regs(), canonical(vcpu.vector_state()), vcpu.special().fs.base,
                  vcpu.special().gs.base};
  context.regs.rflags = user_flags(context.regs.rflags);
  return context;
}

void Processors::load(unsigned cpu, const Context& context) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  vcpu.edit_regs() = context.regs;
  vcpu.set_vector_state(canonical(context.vector));
  if (vcpu.special().fs.base != context.fs_base) vcpu.edit_special().fs.base = context.fs_base;
  if (vcpu.special().gs.base != context.gs_base) vcpu.edit_special().gs.base = context.gs_base;
}

void Processors::use_tables(unsigned cpu, PhysicalAddress root) {
  cpu::Vcpu& vcpu = hardware_.vcpu(cpu);
  if (vcpu.special().cr3 != root.value) vcpu.edit_special().cr3 = root.value;
}

cpu::CpuidEntry Processors::cpuid(std::uint32_t leaf, std::uint32_t subleaf, unsigned cpu) const {
  cpu::CpuidEntry answer = system().cpuid().query(leaf, subleaf);
  add_number(system().cpuid(), cpu, answer);
  if (leaf == cpu::leaf::kFeatures && (answer.ecx & bit_XSAVE) != 0) answer.ecx |= bit_OSXSAVE;
  return answer;
}

bool Processors::has_base_instructions() const {
  return (cpuid(cpu::leaf::kExtendedFeatures).ebx & bit_FSGSBASE) != 0;
}

}  // namespace twinvm::process
