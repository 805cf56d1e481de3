#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <string>

#include "base/fd.h"

namespace twinvm::nested::files {

using NodeId = std::uint64_t;

/// The host's files that the kernel inside knows of. Each is held open, so that it stays the same
/// file when it is renamed or removed.
class Nodes {
 public:
  Nodes();

  /// Counts one more reference to a file that was opened with O_PATH.
  NodeId remember(Fd handle, const struct stat& status);
  void forget(NodeId id, std::uint64_t references);

  int handle(NodeId id) const { return nodes_.at(id).handle.get(); }

  /// A path to the file, for the calls that do not take a handle.
  std::string path(NodeId id) const;

  /// Inside, all of the host's file systems are one, so their inode numbers must differ.
  ino_t inode_inside(dev_t device, ino_t inode);

 private:
  using Identity = std::pair<dev_t, ino_t>;

  struct Node {
    Fd handle;
    Identity identity;
    std::uint64_t references = 0;
  };

  std::map<NodeId, Node> nodes_;
  std::map<Identity, NodeId> ids_;
  std::map<dev_t, ino_t> devices_;
  NodeId next_;
};

}  // namespace twinvm::nested::files
