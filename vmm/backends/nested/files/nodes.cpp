#include "backends/nested/files/nodes.h"

#include <fcntl.h>

#include "backends/nested/files/fuse.h"
#include "base/error.h"

namespace twinvm::nested::files {

Nodes::Nodes() : next_(FUSE_ROOT_ID) {
  struct stat status {};
  checked(::stat("/", &status), "/");
  remember(open_file("/", O_PATH), status);
}

NodeId Nodes::remember(Fd handle, const struct stat& status) {
  const Identity identity{status.st_dev, status.st_ino};
  const auto [known, fresh] = ids_.try_emplace(identity, next_);
  if (fresh) nodes_.emplace(next_++, Node{std::move(handle), identity});
  ++nodes_.at(known->second).references;
  return known->second;
}

void Nodes::forget(NodeId id, std::uint64_t references) {
  Node& node = nodes_.at(id);
  node.references -= references;
  if (node.references > 0) return;
  ids_.erase(node.identity);
  nodes_.erase(id);
}

std::string Nodes::path(NodeId id) const { return path_to_descriptor(handle(id)); }

ino_t Nodes::inode_inside(dev_t device, ino_t inode) {
  constexpr unsigned kDeviceShift = 52;
  return inode ^ devices_.try_emplace(device, devices_.size()).first->second << kDeviceShift;
}

}  // namespace twinvm::nested::files
