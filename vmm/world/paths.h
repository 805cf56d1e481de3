#pragma once

// Paths are walked here, a component at a time, and never by the host's kernel. That keeps the
// guest out of the monitor's /proc/self by whatever way it comes, and lets an overlay have a say at
// every step.

#include <optional>
#include <string>

#include "world/file.h"

namespace twinvm::world {

/// What to do about the last component of a path.
enum class Last {
  follow,
  keep,   ///< A symbolic link is the result, unless a slash comes after it.
  entry,  ///< It is not looked up at all.
};

/// Where a path leads.
struct Route {
  /// Set if the path breaks off before its last component, or leads to /proc/self.
  std::optional<Reply> failure;
  FilePtr directory;  ///< Holds the last component. Null for an empty path.
  std::string name;   ///< That component, with the slash that came after it, if one did.
  Found target;

  /// Why there is no target, if there is none.
  Reply no_target() const { return failure.value_or(Reply{-target.error}); }
};

/// `resolve` has the flags of openat2.
Route walk(const FilePtr& root, const Found& start, const std::string& path, Last last,
           std::uint64_t resolve = 0);

/// Whether a path below a process's directory in /proc tells of the host, and so is the same for
/// the guest as for TwinVM.
bool is_about_the_host(const std::string& rest);
bool is_proc_root(File& file);

}  // namespace twinvm::world
