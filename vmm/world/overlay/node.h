#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "world/overlay/contents.h"
#include "world/overlay/locks.h"

namespace twinvm::world {

struct Node;
using NodePtr = std::shared_ptr<Node>;

/// An inode as the guest sees it under an overlay: the host's original, and what has changed.
struct Node {
  struct stat status {};
  std::string origin;    ///< The original's path, which holds since the host's tree never changes.
  bool changed = false;  ///< Until then, `status` follows the original's.

  std::weak_ptr<Node> parent;  ///< For a file with several links, where it was last seen.
  std::string name;

  std::optional<Contents> contents;        ///< Unset while they are the original's.
  std::map<std::string, NodePtr> entries;  ///< Those that differ. A null one was removed.
  std::optional<Kept> link_target;
  std::optional<std::map<std::string, Kept>> attributes;  ///< Unset while the original's.
  Locks file_locks;
  Locks range_locks;

  bool is_directory() const { return S_ISDIR(status.st_mode); }
  bool as_on_host() const { return !changed && !origin.empty(); }

  /// Note a change to the inode, or to its contents as well.
  void touch();
  void modify();

  /// `access` is made of R_OK, W_OK and X_OK.
  bool permits(int access) const;
  bool is_ours() const;

  /// Serves a request whose place this is.
  Reply perform(const Request& request, const Budget& budget);
};

}  // namespace twinvm::world
