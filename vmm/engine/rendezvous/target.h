#pragma once

#include <vector>

#include <map>
#include "engine/replica/platform.h"

namespace twinvm {

/// Five or more bytes of whole instructions, within one page, that a jump can replace.
struct Site {
  VirtualAddress address;
  PhysicalAddress physical;
  Bytes code;
  ProbeWindow window;
  bool inside_string = false;     ///< The point is part of the way through the REP at `address`.
  bool recently_written = false;  ///< The code may not be there yet when the stretch begins.
};

/// One comparison that a probe makes.
struct Term {
  enum class Kind : std::uint8_t { general, vector, memory };

  Kind kind = Kind::general;
  std::uint64_t where = 0;  ///< An index in kRegisters, an offset in VectorState, or an address.
  std::uint64_t value = 0;

  bool operator==(const Term&) const = default;
};

/// A point between two exits, described so that any replica can find it.
struct Target {
  Site site;
  cpu::CpuState cpu;
  Checksum digest = 0;      ///< Of RAM.
  std::vector<Term> terms;  ///< What the first replica to find it learned to compare.
  /// For a standby to learn more terms from. They are not recorded.
  std::map<PageNumber, Bytes> hot_pages;
};

/// The replicas differ, or one differs from the log.
struct Divergence {
  enum class Kind {
    mismatch,
    overrun,  ///< A replica did not arrive in time.
    hurried,  ///< The follower was not given its whole time, so it may well be sound.
    stall,    ///< The leader gets nowhere.
    latent,   ///< A page that nothing wrote has changed, or the host has lost one.
    damaged_log,
  };

  std::string reason;
  Kind kind = Kind::mismatch;
};

}  // namespace twinvm
