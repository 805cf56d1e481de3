#pragma once

#include "backends/x86/exceptions.h"
#include "base/format/raw.h"
#include "engine/replica/hardware.h"
#include "platforms/process/memory/spaces.h"

namespace twinvm::process {

/// The bits of MXCSR that a program may set.
constexpr std::uint32_t kMxcsrBits = 0xffff;

/// A thread's registers.
struct Context {
  cpu::Registers regs{};
  cpu::VectorState vector;
  std::uint64_t fs_base = 0;
  std::uint64_t gs_base = 0;

  void serialize(auto& archive) { archive(raw(regs), vector, fs_base, gs_base); }
};

struct Exception {
  x86::exception::Vector vector = x86::exception::kDivide;
  std::uint64_t code = 0;
  VirtualAddress address;  ///< Of a page fault.

  /// What a page fault was for, as one of the PROT_ bits.
  int access() const;
  void serialize(auto& archive) { archive(vector, code, address); }
};

/// The flags that a program may choose, with those that it always has.
std::uint64_t user_flags(std::uint64_t flags);

/// The way between a program and the platform.
///
/// A system call or an exception leads to a stub that does nothing but exit. The platform makes the
/// return itself, by setting registers. So there is no kernel in the guest, and it does not matter
/// whether SYSCALL enters ring 0, as it does not on a software KVM.
class Processors {
 public:
  static constexpr std::uint16_t kSystemCallPort = 0xe8;
  static constexpr std::uint16_t kExceptionPort = 0xe9;
  static constexpr std::uint16_t kUserCode = 0x33, kUserData = 0x2b;  // Linux's selectors.
  static constexpr unsigned kMost = 256;

  Processors(Hardware& hardware, Spaces& spaces);

  unsigned count() const { return hardware_.cpu_count(); }
  cpu::Vcpu& operator[](unsigned cpu) const { return hardware_.vcpu(cpu); }

  /// Writes the stubs and descriptor tables, and puts every processor into ring 3.
  void set_up();

  // After an exit at one of the ports, these put the processor back into the program. They fail if
  // the exit did not come from the stub.

  [[nodiscard]] bool return_from_system_call(unsigned cpu);
  std::optional<Exception> return_from_exception(unsigned cpu);

  /// See Platform::registers_at_exit.
  cpu::Registers at_exit(unsigned cpu) const;

  /// Where the program was, if the processor has just exited for this exception.
  std::optional<VirtualAddress> faulting_instruction(unsigned cpu,
                                                     x86::exception::Vector vector) const;
  bool in_program(unsigned cpu) const;

  /// Whether a processor that stopped anywhere is between two of the program's instructions.
  bool between_instructions(unsigned cpu);

  Context save(unsigned cpu) const;
  void load(unsigned cpu, const Context& context);
  void use_tables(unsigned cpu, PhysicalAddress root);

  /// What the CPUID instruction answers.
  cpu::CpuidEntry cpuid(std::uint32_t leaf, std::uint32_t subleaf = 0, unsigned cpu = 0) const;
  const cpu::System& system() const { return hardware_.system(); }
  bool has_base_instructions() const;

 private:
  PageTables& tables() const { return spaces_.first().tables(); }
  ByteSpan edit(VirtualAddress address, std::size_t size);
  void write_stubs();
  void write_task(unsigned cpu);
  void set_up_registers(unsigned cpu);
  void enter_ring_3(unsigned cpu);

  Hardware& hardware_;
  Spaces& spaces_;
};

}  // namespace twinvm::process
