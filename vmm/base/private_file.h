#pragma once

// What TwinVM writes tells of the guest: its memory, environment, output or file names. So none of
// it is for other users until its owner says so.

#include <filesystem>

#include "base/fd.h"

namespace twinvm {

/// Opens for writing, with `flags` such as O_TRUNC. A new file is for its owner only, and one that
/// exists keeps its mode. If it is this process's stdout or stderr, it is continued instead.
Fd create_private(const std::filesystem::path& path, int flags);

/// The same for a file that is to hold the guest's memory, and so is closed to others even if it
/// exists.
Fd create_secret(const std::filesystem::path& path, int flags);

/// Takes a file or folder that everyone may use from everyone but its owner. One that is shared
/// with a group only, or is someone else's, stays as it is.
void close_to_everyone(const std::filesystem::path& path);

/// Makes a folder, with those above it, and closes it to everyone. Throws an Error if it cannot.
void make_private_folder(const std::filesystem::path& path);

/// A new folder among the temporary files, which is removed with all that is in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Whether a descriptor is open on the regular file at `path`.
bool is_open_on(int fd, const std::filesystem::path& path);

}  // namespace twinvm
