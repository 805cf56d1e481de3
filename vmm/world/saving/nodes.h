#pragma once

#include "world/overlay/tree.h"
#include "world/saving/saved.h"

namespace twinvm::world {

/// Saves the nodes of an overlay.
class NodeTable {
 public:
  NodeTable(std::vector<SavedNode>& saved, Attachments& attachments)
      : saved_(saved), attachments_(attachments) {}

  /// Saves a node and all that it leads to, once. Returns its index.
  std::size_t add(const NodePtr& node);

 private:
  SavedNode describe(const Node& node);

  std::vector<SavedNode>& saved_;
  Attachments& attachments_;
  std::map<const Node*, std::size_t> indices_;
};

/// Puts saved nodes into a tree that has not been changed, and returns them by their index.
std::vector<NodePtr> restore_nodes(Tree& tree, const std::vector<SavedNode>& saved,
                                   const Resumption& resumption);

}  // namespace twinvm::world
