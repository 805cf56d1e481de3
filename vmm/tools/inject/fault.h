#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "backends/cpu/cpu_state.h"
#include "backends/cpu/system.h"
#include "base/clock.h"

namespace twinvm::inject {

/// An index into cpu::kRegisters.
struct Register {
  unsigned index = 0;
};

struct VectorRegister {
  unsigned index = 0;
  unsigned bits = 256;  ///< 128 for XMM, 256 for YMM and 512 for ZMM.
};

/// K0 to K7.
struct MaskRegister {
  unsigned index = 0;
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

using Place = std::variant<Register, VectorRegister, ControlRegister, Memory, MaskRegister>;

/// The bits that a register has, in ascending order.
std::vector<unsigned> bits_of_register(const Place& place);

/// All vector and mask registers of a processor with these XSAVE components, at their full width.
std::vector<Place> vector_registers(std::uint64_t components);

/// Whether it is a control register that only a kernel may touch.
bool is_privileged(const Place& place);

/// Throws an Error if the place is a register that the processor does not have.
void require_register(const Place& place, const cpu::System& system);

/// Which copy of the guest is hit.
enum class Copy { leader, follower, image, witness };

/// What goes wrong, if it is not a silent flip.
enum class Trouble {
  // The host reports a memory error.
  corrected,
  optional,
  required,
  fatal,
  // A replica's core gets nowhere.
  stall,
  // A disk's back end, and any device.
  hang,
  io,
  corrupt,
  dma,
};

constexpr bool is_memory_error(Trouble trouble) { return trouble < Trouble::stall; }
constexpr bool is_of_device(Trouble trouble) { return trouble > Trouble::stall; }

/// A flip of `width` adjacent bits, from `bit` up, or some other trouble.
struct Fault {
  Place place;
  unsigned bit = 0;
  unsigned width = 1;
  std::optional<bool> stuck_at;  ///< Instead of flipping, the bits take this value.
  Copy copy = Copy::leader;
  std::optional<unsigned> cpu;  ///< The one that is running, if unset.
  std::string process;       ///< An id or a program. If it is set, the fault waits until that runs.
  Duration at{};             ///< Of guest running time.
  bool at_recovery = false;  ///< Instead: within the next recovery.

  std::optional<Trouble> trouble;
  std::string device;
  std::optional<unsigned> core;  ///< Instead of `copy`: whichever replica is on this host core.
  bool any_register = false;     ///< Instead of `place`: another general register each time.
  Duration every{};              ///< Between repeats.
  std::uint64_t times = 1;       ///< In all. For a disk, the requests in a row.
  std::uint64_t step = 0;        ///< By which each repeat moves on in memory.
};

using Random = std::mt19937_64;

/// Reads "reg=rbx,bit=7,at=150ms,replica=leader". A bit that is left out is drawn from `random`.
/// Throws an Error that names the part that is wrong.
Fault parse_fault(std::string_view spec, Random& random);

/// Whether a spec can make an unprotected guest write something wrong. So can one that is invalid.
bool can_corrupt(std::string_view spec);

/// A flip in one of the general registers.
void draw_register(Fault& fault, Random& random);

/// A flip in a register or, as likely, in touched memory.
Fault draw_fault(Random& random, std::uint64_t components = cpu::VectorState::kAvx);

std::string name_of(const Place& place);
std::string_view name_of(Copy copy);
std::string_view name_of(Trouble trouble);

}  // namespace twinvm::inject
