#pragma once

#include <optional>

#include "backends/cpu/exit.h"
#include "backends/cpu/registers.h"
#include "base/page_set.h"
#include "simulation/processor.h"

namespace twinvm::simulation {

/// Runs instructions on flat memory. Anything that it does not know is a crash.
class Interpreter {
 public:
  /// `memory` ends with the spare pages, and the page after it is the probe's trap.
  Interpreter(const ToySystem& system, ByteSpan memory, PageSet& written, cpu::Registers& regs)
      : system_(system), memory_(memory), written_(written), regs_(regs) {}

  /// One instruction, or one turn of a REP. Returns the exit, if it makes one.
  std::optional<cpu::Exit> step();

  bool in_probe() const { return regs_.rip >= memory_.size() - cpu::Vm::kSparePages * kPageSize; }

 private:
  /// A register or a word of memory.
  struct Place {
    std::uint64_t* reg = nullptr;
    std::uint64_t address = 0;
  };

  void run_narrow(std::uint8_t opcode);
  void run_wide(std::uint8_t rex);
  Place decode_place(std::uint8_t rex, std::uint8_t modrm);
  std::uint64_t& reg(unsigned number) { return regs_.*cpu::kRegisters[number].field; }
  template <class T>
  T fetch();
  bool exists(std::uint64_t address, std::size_t size);
  std::uint64_t read(Place place);
  void write(Place place, std::uint64_t value);
  void crash() { exit_ = cpu::Crash{"it cannot run that"}; }

  const ToySystem& system_;
  ByteSpan memory_;
  PageSet& written_;
  cpu::Registers& regs_;
  std::uint64_t next_ = 0;  ///< The address of the byte to be fetched.
  std::optional<cpu::Exit> exit_;
  std::array<std::uint8_t, 8> data_{};
};

}  // namespace twinvm::simulation
