#pragma once

#include <sys/stat.h>

#include <map>
#include <optional>
#include <string>

namespace twinvm::pc::share {

using NodeId = std::uint64_t;

/// The files that the guest's kernel knows by a number. Each is kept as its name in its folder and
/// not as an open file, so there can be many, and a checkpoint holds them all.
class Nodes {
 public:
  static constexpr NodeId kRoot = 1;

  /// Counts one more reference to what a name leads to now. Nothing if there are too many.
  std::optional<NodeId> remember(NodeId folder, const std::string& name, const struct stat& status);
  void forget(NodeId id, std::uint64_t references);

  /// From the root, which is ".". Nothing if the file has lost its name.
  std::optional<std::string> path_of(NodeId id) const;

  /// False if someone on the host has put another file in its place.
  bool is_still(NodeId id, const struct stat& status) const;

  using Name = std::pair<NodeId, std::string>;

  /// Returns the node that had the name.
  std::optional<NodeId> unname(const Name& name);
  void rename(const Name& from, const Name& to, bool exchange);

  void serialize(auto& archive) { archive(nodes_, ids_, last_); }

 private:
  struct Node {
    Name name;  ///< Its folder is zero once it has none.
    std::uint64_t references = 0;
    ino_t inode = 0;
    mode_t type = 0;

    void serialize(auto& archive) { archive(name, references, inode, type); }
  };

  void give_name(NodeId id, const Name& name);

  std::map<NodeId, Node> nodes_;
  std::map<Name, NodeId> ids_;
  NodeId last_ = kRoot;
};

}  // namespace twinvm::pc::share
