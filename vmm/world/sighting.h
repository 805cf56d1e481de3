#pragma once

#include <cstdint>

namespace twinvm {

/// What the World knows of a file that the guest has mapped, and of other processes' use of it.
struct Sighting {
  enum Flag : std::uint64_t {
    held = 1,      ///< Another process may have it open.
    written = 2,   ///< One has it open for writing.
    mapped = 4,    ///< One shares it as memory, or may: it holds a lock there.
    restless = 8,  ///< One of those runs without a pause.
    locked = 16,   ///< The guest holds an exclusive lock on it.
    distant = 32,  ///< Stores cannot be made in it a word at a time, as its users would expect.
  };

  std::uint64_t size = 0;
  std::uint64_t flags = 0;

  bool is(Flag flag) const { return (flags & flag) != 0; }
};

}  // namespace twinvm
