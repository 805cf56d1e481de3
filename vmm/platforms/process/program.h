#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/replica/platform.h"

namespace twinvm::process {

/// What `twinvm exec` was asked to run.
struct Invocation {
  std::vector<std::string> arguments;  ///< The first names the program, as for execvp.
  std::vector<std::string> environment;
  unsigned cpus = 1;
  std::optional<std::uint64_t> memory;  ///< The host's RAM if unset.
  // Once the guest is loaded, its own state says these.
  bool shortcuts = false;
  bool traps_x87_stores = false;  ///< See Scope::x87_stores.

  void serialize(auto& archive) { archive(arguments, environment, cpus, memory); }
};

/// A Linux program as a guest. If it cannot be run, Platform::load throws an Error that says why.
std::unique_ptr<Guest> make_program(Invocation invocation);

/// The same from its Guest::description.
std::unique_ptr<Guest> revive_program(ByteView description);

}  // namespace twinvm::process
