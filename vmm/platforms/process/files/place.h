#pragma once

#include <optional>
#include <string>
#include <variant>

#include "platforms/process/files/files.h"

namespace twinvm::process {

struct WorldPath {
  Handle start = Handle::none;
  std::string path;
};

/// Below the directory that a process has in /proc.
struct SelfPath {
  std::string path;
  int process = 0;  ///< 0 for the caller.
};

struct OpenDescriptor {
  int fd = 0;
  int process = 0;  ///< 0 for the caller.
};

using Location = std::variant<WorldPath, SelfPath, OpenDescriptor, TerminalEnd>;

/// What the arguments of a call name.
struct Place {
  Location location;
  bool follow = true;  ///< If it is a symbolic link.
};

/// Where a path leads from a directory's descriptor or AT_FDCWD. An empty one stays there.
Location locate(Call& call, int directory, const std::string& path);

/// Whether it is /proc itself, by that name.
bool is_proc(const Place& place);
/// Heeds AT_EMPTY_PATH and AT_SYMLINK_NOFOLLOW.
Place place_of(Call& call, int directory, const std::string& path, int flags);

// The three ways to name a file: by a path, by a directory and then a path, and by a descriptor.
// `index` is that of the first argument.
Place by_path(Call& call, std::size_t index, int flags = 0);
Place by_directory(Call& call, std::size_t index, int flags = 0);
Place by_descriptor(Call& call, std::size_t index);

/// The World's reply about a place, unless that turns out to be the platform's own.
struct Answer {
  Reply reply;
  std::optional<Description> own;
};

/// Sends a request with the handle and path of a place, through /proc/self if need be.
Answer ask(Call& call, const Place& place, Request request);

/// The same for an Op that acts on a place. Its first argument gets the AT_ flags.
Answer ask_about(Call& call, const Place& place, Request request);

}  // namespace twinvm::process
