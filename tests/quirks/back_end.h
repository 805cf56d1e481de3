#pragma once

#include <functional>
#include <random>

#include "backends/cpu/system.h"
#include "backends/cpu/vcpu.h"

namespace twinvm::quirks {

/// One way in which a real processor may differ from itself. Each replica has its own dice.
struct Quirk {
  struct Moment {
    cpu::Vcpu& vcpu;
    ByteSpan ram;
    std::mt19937_64& dice;
  };
  using Hook = std::function<void(const Moment&)>;

  Hook before_run;
  Hook when_stopped;  ///< Once after each run, between two instructions.
  std::optional<unsigned> address_bits;
};

/// A back end that is `real` with a quirk.
std::unique_ptr<cpu::System> with_quirk(std::unique_ptr<cpu::System> real, Quirk quirk,
                                        std::uint64_t seed);

}  // namespace twinvm::quirks
