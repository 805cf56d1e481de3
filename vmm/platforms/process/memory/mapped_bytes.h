#pragma once

#include <string>

#include "platforms/process/elf/elf_file.h"
#include "world/world.h"

namespace twinvm::process {

/// Thrown when a mapped file cannot be kept right. The platform then ends the run.
struct MappingFailure {
  std::string message;
};

/// The failure for a request about `path` that has ended in the negative `result`.
MappingFailure cannot_read(std::string_view path, std::int64_t result);

/// Reads a file that is mapped, or about to be. An error throws, so that it never passes for the
/// end of the file.
Reader reader_of(World& world, Handle file, std::string path);

}  // namespace twinvm::process
