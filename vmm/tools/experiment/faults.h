#pragma once

// A Model as the engine understands it, and the fault that is drawn from it for one experiment.

#include <optional>

#include "engine/replica/runner.h"
#include "tools/experiment/model.h"
#include "tools/inject/fault.h"
#include "tools/trace/defect.h"
#include "tools/trace/observer.h"

namespace twinvm::experiment {

struct Stratum {
  enum class Kind {
    registers,
    memory,
    region,
    section,
    symbol,
    result,
    monitor,
    read_error,
    read_corrupt,
    packet_drop
  };

  Kind kind = Kind::memory;
  std::string name;  ///< Of the region, section or symbol.
  std::vector<inject::Place> registers;

  trace::ResultClass result_class{};

  bool is_memory() const { return kind >= Kind::memory && kind <= Kind::symbol; }
  bool is_device() const { return kind >= Kind::read_error; }
};

struct Pattern {
  enum class Kind { scattered, burst, stuck, lasting };

  Kind kind = Kind::scattered;
  unsigned count = 1;  ///< None for the null fault.
  bool value = false;  ///< At which a bit is stuck.

  bool lasts() const { return kind >= Kind::stuck; }
  /// Whether it changes something, once.
  bool is_flip() const { return !lasts() && count != 0; }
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

  // Of a guest that is traced.
  /// The experiment is taken on from its point to just before this instruction.
  std::optional<trace::Tick> tick;
  /// Instead: to just after the one before, which another thread may have made.
  bool early = false;
  std::optional<PhysicalAddress> place;  ///< Of `byte`.
  trace::Defect defect;
  trace::Tick most_ticks = 0;  ///< With a defect, a run of more than these hangs.

  std::uint64_t position = 0;  ///< Of the record in whose stretch it starts. The Lab sets this.

  /// Whether the run is the golden one from the moment that their states are equal. A null fault is
  /// run to its end, as it is there to check the method.
  bool can_rejoin() const { return pattern.is_flip(); }
};

}  // namespace twinvm::experiment
