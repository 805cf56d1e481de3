#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"

namespace twinvm::inject {

/// An index into kvm::kRegisters.
struct Register {
  unsigned index = 0;
};

struct VectorRegister {
  unsigned index = 0;
  bool wide = true;  ///< YMM rather than XMM.
};

/// An index into kControlRegisters.
struct ControlRegister {
  unsigned index = 0;
};

struct Memory {
  enum class Space {
    virtual_address,
    physical_address,
    page_table,  ///< The last-level entry that maps the virtual address.
    touched,     ///< Anywhere in touched RAM. `offset` picks the place.
  };

  Space space = Space::virtual_address;
  std::string symbol;       ///< What `offset` is relative to, if anything.
  bool in_library = false;  ///< The symbol need not exist when the guest starts.
  std::uint64_t offset = 0;
};

using Place = std::variant<Register, VectorRegister, ControlRegister, Memory>;

/// The bits that a register has, in ascending order.
std::vector<unsigned> bits_of_register(const Place& place);

/// Which copy of the guest is hit.
enum class Copy { leader, follower, image };

/// A flip of `width` adjacent bits, from `bit` up.
struct Fault {
  Place place;
  unsigned bit = 0;
  unsigned width = 1;
  std::optional<bool> stuck_at;  ///< Instead of flipping, the bits take this value.
  Copy copy = Copy::leader;
  std::optional<unsigned> cpu;  ///< The one that is running, if unset.
  Duration at{};                ///< Of guest running time.
  bool at_recovery = false;     ///< Instead: within the next recovery.
};

using Random = std::mt19937_64;

/// Reads "reg=rbx,bit=7,at=150ms,replica=leader". A bit that is left out is drawn from `random`.
/// Throws an Error that names the part that is wrong.
Fault parse_fault(std::string_view spec, Random& random);

/// A flip in a register or, as likely, in touched memory.
Fault draw_fault(Random& random);

std::string name_of(const Place& place);
std::string_view name_of(Copy copy);

}  // namespace twinvm::inject
