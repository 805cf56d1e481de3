#pragma once

#include "base/address.h"
#include "simulation/dice.h"

namespace twinvm::simulation {

/// What a toy program asks of its platform, by an OUT to this port.
enum class Service : std::uint8_t {
  read = 1,  ///< RCX bytes to RSI.
  write,     ///< RCX bytes from RSI.
  effect,    ///< With RAX, which gets the number of effects so far.
  sleep,     ///< RCX microseconds.
  end,
};

/// One processor's share of a guest. All that it lets out follows from its input, and depends on
/// every step that it has made.
struct Program {
  /// Its pages, from the address at which it is loaded.
  enum Page : unsigned { kCode, kTable, kData, kScratch = kData + 4, kPages };
  static constexpr std::size_t kSize = kPages * kPageSize;

  /// One that is `unstable` also runs a RDRAND that no loader has found, and drops its result.
  Program(Dice& dice, std::uint64_t base, bool unstable);

  Bytes image;
  Bytes input;
};

}  // namespace twinvm::simulation
