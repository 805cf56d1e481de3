#pragma once

// A Model as the engine understands it, and the fault that is drawn from it for one experiment.

#include <optional>

#include "engine/replica/runner.h"
#include "tools/experiment/model.h"
#include "tools/inject/fault.h"

namespace twinvm::experiment {

struct Stratum {
  enum class Kind {
    registers,
    memory,
    region,
    section,
    symbol,
    read_error,
    read_corrupt,
    packet_drop
  };

  Kind kind = Kind::memory;
  std::string name;  ///< Of the region, section or symbol.
  std::vector<inject::Place> registers;

  bool is_device() const { return kind >= Kind::read_error; }
};

struct Pattern {
  enum class Kind { scattered, burst, stuck };

  Kind kind = Kind::scattered;
  unsigned count = 1;  ///< None for the null fault.
  bool value = false;  ///< At which a bit is stuck.
};

struct Window {
  Duration from{};
  Duration to = Duration::max();
};

// Each of these throws an Error that quotes the text and says what would do.

/// The processor's XSAVE `components` say which vector registers there are.
Stratum parse_target(std::string_view text, std::uint64_t components = 0);
Pattern parse_pattern(std::string_view text);
Window parse_window(std::string_view text);
/// Nothing for either one.
std::optional<Role> parse_replica(std::string_view text);

struct Draw {
  const Stratum* stratum = nullptr;
  Pattern pattern;
  std::size_t point = 0;
  Role role = Role::leader;

  std::optional<inject::Place> reg;
  /// Which byte of the target's memory, or of a request's data. `bits` count from there.
  std::uint64_t byte = 0;
  std::vector<unsigned> bits;
  std::uint64_t request = 0;  ///< The position of the record that a device fault hits.

  /// Whether the run is the golden one from the moment that their states are equal. A null fault is
  /// run to its end, as it is there to check the method.
  bool can_rejoin() const { return pattern.kind != Pattern::Kind::stuck && pattern.count != 0; }
};

}  // namespace twinvm::experiment
