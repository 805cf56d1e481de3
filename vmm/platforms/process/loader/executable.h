#pragma once

#include "platforms/process/call.h"
#include "platforms/process/elf/elf_file.h"

namespace twinvm::process {

using Words = std::vector<std::string>;

/// Why a file cannot be run.
struct LoadFailure {
  int error = 0;            ///< What execve returns.
  std::string reason;       ///< For the user.
  bool plain_text = false;  ///< It has no format at all, so execvp would give it to the shell.
  bool changes_identity = false;  ///< Linux would run it, so no error may stand in for that.
};

/// An open ELF file that has been found fit to map.
struct Binary {
  Handle handle;
  ElfFile elf;
};

/// What a path comes to, after any `#!` lines.
struct Executable {
  Binary program;
  std::optional<Binary> interpreter;
  Words arguments;
  std::string path;  ///< As it was asked for.

  /// Lets go of the files, which stay open for as long as they are mapped.
  void release(Call& call) const;
};

/// Opens what execveat would run, and changes nothing. Throws a LoadFailure.
Executable open_executable(Call& call, int directory, const std::string& path, int flags,
                           Words arguments);

}  // namespace twinvm::process
