#pragma once

#include <map>
#include <string>
#include <vector>

#include "world/listing.h"
#include "world/overlay/node.h"

namespace twinvm::world {

/// The directories of an overlay. It looks at the host and never changes it. Names are as for File,
/// and results as in a Reply.
class Tree {
 public:
  struct Entry {
    NodePtr node;
    int error = 0;
  };

  Tree(std::uint64_t capacity, Custody& custody);

  const NodePtr& root() const { return root_; }
  Budget& budget() { return budget_; }

  Entry lookup(const NodePtr& directory, const std::string& name);
  std::vector<Listed> list(const Node& directory) const;

  /// The one node for a file of the host's that is not a directory.
  NodePtr file_for(const struct stat& status, const std::string& origin);

  /// The same for a directory.
  NodePtr directory_for(const std::string& origin);

  /// The host's files and directories that have changed.
  std::vector<NodePtr> changed() const;

  /// Keeps new nodes from getting this inode number, which a restored one has.
  void reserve(ino_t inode) { last_inode_ = std::max(last_inode_, inode); }

  /// A new node that no directory holds yet.
  Entry make_unnamed(const NodePtr& directory, mode_t mode);

  Entry make(const NodePtr& directory, const std::string& name, mode_t mode);
  std::int64_t link(const NodePtr& directory, const std::string& name, const NodePtr& node);
  std::int64_t remove(const NodePtr& directory, const std::string& name, bool is_directory);
  std::int64_t rename(const NodePtr& from, const std::string& name, const NodePtr& to,
                      const std::string& new_name, unsigned flags);

 private:
  int refusal_to_add(const NodePtr& directory, const std::string& name, bool is_directory);
  int refusal_to_remove(const Node& directory, const Node& node, bool as_directory) const;

  Budget budget_;
  NodePtr root_;
  std::map<std::string, NodePtr> directories_;  ///< By origin: a bind mount has a place of its own.
  std::map<Identity, NodePtr> files_;
  std::size_t files_kept_ = 0;
  ino_t last_inode_;
};

}  // namespace twinvm::world
