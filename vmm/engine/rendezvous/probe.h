#pragma once

#include <span>

#include "backends/x86/emitter.h"
#include "base/clock.h"
#include "engine/rendezvous/patch.h"

namespace twinvm {

// The code that sites jump to. None of it changes flags or touches the guest's stack. It borrows
// RCX because JRCXZ is the one branch that does not look at flags.

/// Emits what the site's instructions do, and a jump to the one after them.
void emit_displaced(x86::Emitter& out, x86::Decoder& decoder, const Site& site);

/// Emits code that adds one to a counter and then goes on as the site would.
void emit_counter(x86::Emitter& out, x86::Decoder& decoder, const ProbeSpace& space,
                  const Site& site, unsigned counter);
std::uint64_t read_counter(const ProbeSpace& space, unsigned counter);
void clear_counters(const ProbeSpace& space);

/// Traps at trap 0 if all its terms hold, and otherwise goes on.
struct Probe {
  static constexpr std::size_t kMostTerms = 64;

  Bytes code;
  VirtualAddress entry;
  VirtualAddress resume;  ///< Goes on from a trap without comparing again.
  VirtualAddress string;  ///< Runs the site's first instruction alone, and traps at trap 1.
};

struct ProbeLoad {
  std::uint32_t runs = 0;
  Duration cost{};  ///< Of all the runs, estimated generously.
};

/// What the probe has done since the last call.
ProbeLoad take_load(const ProbeSpace& space, std::span<const Term> terms);

Probe make_probe(x86::Decoder& decoder, const ProbeSpace& space, const Site& site,
                 std::span<const Term> terms);

}  // namespace twinvm
