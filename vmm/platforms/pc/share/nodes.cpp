#include "platforms/pc/share/nodes.h"

#include <climits>

namespace twinvm::pc::share {

std::optional<NodeId> Nodes::remember(NodeId folder, const std::string& name,
                                      const struct stat& status) {
  constexpr std::size_t kMostNodes = 1 << 20;
  const Name key{folder, name};
  if (const auto known = ids_.find(key); known != ids_.end() && is_still(known->second, status)) {
    ++nodes_.at(known->second).references;
    return known->second;
  }
  if (nodes_.size() == kMostNodes) return std::nullopt;
  unname(key);
  nodes_[++last_] = {.references = 1, .inode = status.st_ino, .type = status.st_mode & S_IFMT};
  give_name(last_, key);
  return last_;
}

void Nodes::forget(NodeId id, std::uint64_t references) {
  const auto found = nodes_.find(id);
  if (found == nodes_.end()) return;
  Node& node = found->second;
  node.references -= std::min(references, node.references);
  if (node.references != 0) return;
  ids_.erase(node.name);
  nodes_.erase(found);
}

std::optional<std::string> Nodes::path_of(NodeId id) const {
  std::string path;
  while (id != kRoot) {
    const auto found = nodes_.find(id);
    // Renames on the host can make the names go round in a circle.
    if (found == nodes_.end() || path.size() >= PATH_MAX) return std::nullopt;
    path.insert(0, '/' + found->second.name.second);
    id = found->second.name.first;
  }
  return '.' + path;
}

/// A folder keeps its node when it is made anew, as `resume` may do, since a process may be in it.
bool Nodes::is_still(NodeId id, const struct stat& status) const {
  const auto found = nodes_.find(id);
  if (found == nodes_.end()) return id == kRoot;
  const Node& node = found->second;
  return node.type == (status.st_mode & S_IFMT) &&
         (S_ISDIR(node.type) || node.inode == status.st_ino);
}

std::optional<NodeId> Nodes::unname(const Name& name) {
  const auto entry = ids_.extract(name);
  if (!entry) return std::nullopt;
  nodes_.at(entry.mapped()).name = {};
  return entry.mapped();
}

void Nodes::rename(const Name& from, const Name& to, bool exchange) {
  const std::optional<NodeId> moved = unname(from), replaced = unname(to);
  if (moved) give_name(*moved, to);
  if (replaced && exchange) give_name(*replaced, from);
}

void Nodes::give_name(NodeId id, const Name& name) {
  nodes_.at(id).name = name;
  ids_[name] = id;
}

}  // namespace twinvm::pc::share
