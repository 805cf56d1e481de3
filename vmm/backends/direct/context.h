#pragma once

#include <ucontext.h>

#include "backends/cpu/xsave_layout.h"
#include "backends/direct/stub.h"

namespace twinvm::direct {

/// Why a thread stopped, as Linux tells a signal handler.
struct Stop {
  siginfo_t signal{};
  std::uint8_t vector = 0;
  std::uint32_t error_code = 0;
  VirtualAddress fault_address;
  bool in_64_bit_code = true;
};

/// A thread's registers, in the signal frame on its desk. The first frame, which Linux made before
/// the guest ran, says where the parts of every later one are, and fills in what is not the
/// guest's.
class Context {
 public:
  Context(const Stub& stub, Desk& desk);

  Stop read(cpu::Registers& regs, cpu::SpecialRegisters& special) const;
  void write(const cpu::Registers& regs, const cpu::SpecialRegisters& special);

  cpu::VectorState vector_state(const cpu::XsaveLayout& layout) const;
  void set_vector_state(const cpu::XsaveLayout& layout, const cpu::VectorState& state);

  /// The bits of the components that may be other than zero.
  std::uint64_t components_in_use() const;

 private:
  /// Linux's ucontext, of which the C library's is an extension.
  struct Frame {
    std::uint64_t flags, link;
    stack_t stack;
    mcontext_t machine;
    std::uint64_t blocked;
    siginfo_t signal;
  };

  Desk& desk_;
  std::uint64_t address_;
  Frame& frame_;
  Frame first_frame_;
  ByteSpan area_;  ///< As XSAVE writes it.
  Bytes first_area_;
};

}  // namespace twinvm::direct
