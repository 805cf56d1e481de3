#pragma once

#include <functional>
#include <set>

#include "backends/cpu/registers.h"
#include "backends/x86/decoder.h"

namespace twinvm::gdb {

using Addresses = std::set<VirtualAddress>;

/// Gives up to `size` bytes of the guest's memory.
using MemoryReader = std::function<Bytes(VirtualAddress, std::size_t size)>;

/// Where an instruction can lead, short of an exception.
struct Successors {
  /// None lies within the instruction, unless that can only lead to itself. Empty if the decoder
  /// does not know it.
  Addresses addresses;
  bool fixed = false;  ///< They are the same whenever it runs.
};

/// Those of the instruction at RIP.
Successors successors(x86::Decoder& decoder, const cpu::Registers& regs,
                      const cpu::SpecialRegisters& special, const MemoryReader& read);

}  // namespace twinvm::gdb
