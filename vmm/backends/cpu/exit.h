#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "base/address.h"

namespace twinvm::cpu {

// Why a processor stopped. The `data` of a read is the platform's to fill in. It is valid until the
// processor runs or settles.

/// IN or OUT. `data` holds one item of `width` bytes, or several for a string instruction.
struct PortAccess {
  std::uint16_t port = 0;
  std::uint8_t width = 0;
  bool write = false;
  ByteSpan data;
};

/// A load or store at a physical address with no RAM behind it.
struct MemoryAccess {
  PhysicalAddress address;
  bool write = false;
  ByteSpan data;
};

/// RDMSR or WRMSR, in a machine that diverts them. `data` holds the 64-bit value.
struct MsrAccess {
  std::uint32_t index = 0;
  bool write = false;
  ByteSpan data;
};

struct Halt {};

/// The processor cannot go on: a triple fault, or code that the back end cannot run.
struct Crash {
  std::string reason;
};

/// The host stopped it, at an arbitrary point. Platforms never see this.
struct Kicked {};

using Exit = std::variant<PortAccess, MemoryAccess, MsrAccess, Halt, Crash, Kicked>;

inline bool kicked(const Exit& exit) { return std::holds_alternative<Kicked>(exit); }

}  // namespace twinvm::cpu
