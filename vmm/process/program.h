#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "replica/platform.h"

namespace twinvm::process {

/// What `twinvm exec` was asked to run.
struct Invocation {
  std::vector<std::string> arguments;  ///< The first names the program, as for execvp.
  std::vector<std::string> environment;
  unsigned cpus = 1;
  std::optional<std::uint64_t> memory;  ///< The host's RAM if unset.
};

/// A Linux program as a guest. If it cannot be run, Platform::load throws an Error that says why.
std::unique_ptr<Guest> make_program(Invocation invocation);

}  // namespace twinvm::process
