// What a Vcpu does in the processor's place: the ways out of ring 3, and the instructions that the
// host refuses to a process. It goes by the guest's own tables and registers, as hardware would.

#include <asm/processor-flags.h>
#include <cpuid.h>

#include "backends/cpu/msr.h"
#include "backends/direct/vm.h"
#include "backends/x86/exceptions.h"
#include "backends/x86/operand.h"

namespace twinvm::direct {
namespace {

/// With KVM's answers for the leaves that the table lacks, so that a recording replays on both.
cpu::CpuidEntry look_up(const cpu::Cpuid& cpuid, std::uint32_t leaf, std::uint32_t subleaf) {
  constexpr std::uint32_t kRange = 0xc000'0000, kHygon = 0x6f67'7948;
  const cpu::CpuidEntry listed = cpuid.query(leaf, subleaf);
  if (listed.function == leaf) return listed;
  if (leaf == cpu::leaf::kTopology) return {.ecx = subleaf & 0xff, .edx = cpuid.query(leaf).edx};
  const cpu::CpuidEntry vendor = cpuid.query(cpu::leaf::kVendor);
  const bool repeats_last = !cpuid.is_amd() && vendor.ebx != kHygon;
  const bool past_end = leaf > cpuid.query(leaf & kRange).eax;
  return repeats_last && past_end ? cpuid.query(vendor.eax, subleaf) : listed;
}

}  // namespace

PageWalk Vcpu::tables() const { return {vm_.ram(), special().cr3}; }

ByteView Vcpu::fetch() { return tables().read(VirtualAddress{regs().rip}, code_); }

void Vcpu::pass(std::size_t instruction_size) {
  state_.regs.rip += instruction_size;
  state_.regs.rflags &= ~X86_EFLAGS_RF;
}

bool Vcpu::settle() {
  if (const auto size = std::exchange(reading_, std::nullopt)) {
    writable_bytes_of(state_.regs.rax)[0] = data_;
    pass(*size);
  }
  return true;
}

std::uint64_t Vcpu::msr(std::uint32_t index) const {
  for (const auto& [number, value] : state_.msrs) {
    if (number == index) return value;
  }
  return 0;
}

/// The host's own SYSCALL has set RCX and R11. It stays in ring 3, as on a software KVM.
Vcpu::Step Vcpu::enter_system_call() {
  state_.regs.rip = msr(cpu::msr::kLstar);
  state_.regs.rflags &= ~(msr(cpu::msr::kSyscallMask) & ~X86_EFLAGS_IF);
  return emulate_kernel();
}

Vcpu::Step Vcpu::take_exception(std::uint8_t vector, std::uint32_t error_code) {
  using x86::exception::Frame;
  using x86::exception::Gate;
  cpu::Registers& regs = state_.regs;
  cpu::SpecialRegisters& special = state_.special;
  const auto read = [&](std::uint64_t address, auto& value) {
    return tables().read(VirtualAddress{address}, writable_bytes_of(value)).size() == sizeof value;
  };
  Gate gate{};
  std::uint64_t stack = 0;
  if (!fits(vector * sizeof gate, sizeof gate, special.idt.limit + 1) ||
      !read(special.idt.base + vector * sizeof gate, gate) || gate.present == 0 ||
      !read(special.tr.base + offsetof(x86::exception::TaskState, ring_0_stack), stack)) {
    return cpu::Crash{"triple fault"};
  }

  const Frame frame{error_code,  regs.rip, special.cs.selector,
                    regs.rflags, regs.rsp, special.ss.selector};
  const ByteView pushed =
      bytes_of(frame).subspan(x86::exception::has_error_code(vector) ? 0 : sizeof frame.code);
  const VirtualAddress top{stack - pushed.size()};
  const ByteSpan place = tables().rest_of_page(top);
  if (place.size() < pushed.size()) return cpu::Crash{"triple fault"};
  vm_.note_write((place.data() - vm_.memory().data()) / kPageSize);
  copy_bytes(pushed, place);

  regs.rsp = top.value;
  regs.rip = gate.target().value;
  regs.rflags &= ~(X86_EFLAGS_TF | X86_EFLAGS_IF | X86_EFLAGS_NT | X86_EFLAGS_RF);
  special.cs.selector = gate.selector;
  special.cs.dpl = 0;
  special.ss = {.unusable = 1};
  return emulate_kernel();
}

Vcpu::Step Vcpu::emulate_kernel() {
  if (Step exit = emulate_port_access(fetch())) return exit;
  return cpu::Crash{"code at ring 0, which the direct back end cannot run"};
}

Vcpu::Step Vcpu::emulate_refused(std::uint32_t error_code) {
  constexpr std::string_view kCpuid = "\x0f\xa2";
  const ByteView code = fetch();
  const std::size_t prefixes = x86::count_prefixes(code);
  if (text_of(code).substr(prefixes).starts_with(kCpuid)) {
    emulate_cpuid();
    pass(prefixes + kCpuid.size());
    return std::nullopt;
  }
  if (Step exit = emulate_port_access(code)) return exit;
  return take_exception(x86::exception::kGeneralProtection, error_code);
}

void Vcpu::emulate_cpuid() {
  cpu::CpuidEntry answer = look_up(cpuid_, regs().rax, regs().rcx);
  if (answer.function == cpu::leaf::kFeatures && (special().cr4 & X86_CR4_OSXSAVE) != 0) {
    answer.ecx |= bit_OSXSAVE;
  }
  answer.deliver(state_.regs);
}

/// IN and OUT of AL, with the port in the instruction. Empty for anything else.
Vcpu::Step Vcpu::emulate_port_access(ByteView code) {
  constexpr std::uint8_t kIn = 0xe4, kOut = 0xe6;
  const std::size_t size = x86::count_prefixes(code) + 2;
  if (code.size() < size) return std::nullopt;
  const std::uint8_t opcode = code[size - 2];
  const std::uint8_t port = code[size - 1];
  if ((opcode != kIn && opcode != kOut) || !may_use_port(port)) return std::nullopt;
  data_ = regs().rax;
  if (opcode == kIn) {
    reading_ = size;
  } else {
    pass(size);
  }
  return cpu::PortAccess{port, 1, opcode == kOut, writable_bytes_of(data_).first(1)};
}

bool Vcpu::may_use_port(std::uint8_t port) const {
  using x86::exception::TaskState;
  if (special().cs.dpl == 0) return true;
  TaskState task{};
  return tables().read(VirtualAddress{special().tr.base}, writable_bytes_of(task)).size() ==
             sizeof task &&
         (task.port_map.at(port / 8) >> port % 8 & 1) == 0;
}

/// An address with no RAM. TwinVM's own code exits by a MOV of a whole register to one.
Vcpu::Step Vcpu::emulate_store(PhysicalAddress address) {
  constexpr std::uint8_t kMovToMemory = 0x89;
  const ByteView code = fetch();
  const bool is_move = code.size() > 2 && x86::is_rex(code[0]) && (code[0] & x86::kRexW) != 0 &&
                       code[1] == kMovToMemory;
  const auto operand = is_move ? x86::decode_operand(code[0], code.subspan(2)) : std::nullopt;
  if (!operand) return cpu::Crash{"it reached for the hardware"};
  data_ = regs().*cpu::kRegisters.at(operand->reg).field;
  pass(2 + operand->size);
  repeats_ = 0;
  return cpu::MemoryAccess{address, true, writable_bytes_of(data_)};
}

}  // namespace twinvm::direct
