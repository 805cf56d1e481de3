#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "tools/symbols/symbol_map.h"

namespace twinvm::experiment {

enum class Verdict { masked, recovered, sdc, crash, hang, unrecovered };

constexpr std::array<std::string_view, 6> kVerdictNames{"masked", "recovered", "sdc",
                                                        "crash",  "hang",      "unrecovered"};

constexpr std::string_view name_of(Verdict verdict) {
  return kVerdictNames.at(static_cast<std::size_t>(verdict));
}

/// How an experiment's outcome is known.
enum class Basis {
  run,
  unread,  ///< Nothing reads the bits before they are overwritten, or the guest ends.
  caught,  ///< The pair compares them before anything reads them.
  same,    ///< Another fault was run that hit those bits on their way to the same use.
};

constexpr std::array<std::string_view, 4> kBasisNames{"run", "unread", "caught", "same"};

constexpr std::string_view name_of(Basis basis) {
  return kBasisNames.at(static_cast<std::size_t>(basis));
}

/// All that a run let out.
struct Output {
  int exit_status = 0;
  /// By name: "stdout", "stderr", a file's path, or "handle N" for a disk, a network or an
  /// inherited descriptor. Each holds what was written, by offset, with neighbours joined. A stream
  /// has one piece, at 0.
  std::map<std::string, std::map<std::uint64_t, Bytes>> written;

  bool operator==(const Output&) const = default;
};

/// Says whether an output that is not the golden one is good enough.
using Judge = std::function<bool(const Output& golden, const Output& faulty)>;

struct Result {
  // ---- The fault. The same golden run, model, seed and number give the same one.

  std::uint64_t number = 0;
  std::string target;          ///< One of the model's.
  Duration at{};               ///< In the golden run's time.
  std::string replica;         ///< "leader" or "follower". A lone replica is the leader.
  std::string place;           ///< A register's name, "memory", or a device's request.
  std::vector<unsigned> bits;  ///< Within the register, or counted from the first byte of memory.
  std::optional<VirtualAddress> address;  ///< Of that byte, if it is mapped.
  std::optional<PhysicalAddress> physical;
  SymbolMap::Label data;  ///< Of `address`.
  VirtualAddress instruction;
  SymbolMap::Label code;  ///< Of `instruction`.
  std::optional<Occupant> occupant;

  // Of a guest that is traced.
  std::optional<std::uint64_t> executed;  ///< Instructions before the fault.
  std::string object;                     ///< What was hit, in the program's own terms.
  std::string element;                    ///< Which part of that.
  SymbolMap::Label reader;                ///< The program's code that first used the bad value.
  std::uint64_t weight = 1;  ///< How many faults of an exhaustive campaign it stands for.

  // ---- What came of it

  Basis basis = Basis::run;

  Verdict verdict = Verdict::masked;
  std::string detail;     ///< One line for the user. It can hold anything that the guest made.
  bool rejoined = false;  ///< It ended early, in the golden run's state.
  /// Measured, so they vary: from the fault to a divergence or a crash, and from a divergence until
  /// both replicas could run again.
  std::optional<Duration> detection;
  std::optional<Duration> recovery;
  std::optional<Output> output;  ///< If the guest ended, with another output than the golden one.
};

}  // namespace twinvm::experiment
