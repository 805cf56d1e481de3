#pragma once

#include <array>
#include <map>

#include "platforms/process/memory/range.h"

namespace twinvm::process {

/// The calls that have a routine.
enum class Shortcut : std::uint8_t { read, write, write_at, clock, time_of_day };

/// What has been put into an address space for its Shortcuts.
struct Plantings {
  /// A jump from the C library to a routine.
  struct Jump {
    VirtualAddress address;
    Bytes original;

    void serialize(auto& archive) { archive(address, original); }
  };

  Range area;  ///< Empty until the first jump.
  std::map<Shortcut, Jump> jumps;

  bool in_routine(VirtualAddress code) const {
    return !area.empty() && code.page_start() == area.start;
  }
  void serialize(auto& archive) { archive(area, jumps); }
};

}  // namespace twinvm::process
