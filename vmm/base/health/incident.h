#pragma once

// An error has an identity, the part that failed, and apart from that a class.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/address.h"

namespace twinvm::ras {

/// The class of an error.
enum class Severity {
  corrected,    ///< No work was lost.
  recoverable,  ///< Work or data was lost, but the guest goes on.
  fatal,        ///< The guest cannot go on.
};

/// What failed.
struct Part {
  enum class Kind { core, page, device, guest, unknown, buffer };

  Kind kind = Kind::unknown;
  std::string name;

  static Part core(unsigned number);
  /// `copy` is a replica's role, or "image".
  static Part page(std::string_view copy, PageNumber number);
  static Part device(std::string name) { return {Kind::device, std::move(name)}; }

  /// Where the monitor keeps guest data.
  static Part buffer(std::string name) { return {Kind::buffer, std::move(name)}; }

  auto operator<=>(const Part&) const = default;
  void serialize(auto& archive) { archive(kind, name); }
};

/// What was done about an error, or about a part that has had too many.
enum class Action {
  logged,
  repaired,
  outvoted,
  rolled_back,
  passed_on,  ///< To the guest.
  blocked,
  resubmitted,
  reset,
  stopped,

  retired,  ///< A page.
  drained,  ///< A core.
  offline,  ///< A device.
};

struct Incident {
  Part part;
  Severity severity = Severity::corrected;
  std::string detector;
  Action action = Action::logged;
  std::string detail;
  std::uint64_t count = 1;  ///< It may stand for many that are alike.
};

std::string_view name_of(Severity severity);
std::string_view name_of(Part::Kind kind);
std::string_view name_of(Action action);

}  // namespace twinvm::ras
