#pragma once

#include "world/overlay/tree.h"

namespace twinvm::world {

/// The host's files, with every change kept in memory. It shields the host from a guest whose bits
/// have been flipped, so whatever it has no way to keep in memory is refused, with EROFS.
class Overlay final : public FileSystem {
 public:
  /// Beyond `capacity` bytes of changes, the disk is full.
  Overlay(std::uint64_t capacity, Custody& custody) : tree_(capacity, custody) {}

  Found root() override;
  Found working_directory() override;
  Found create_anonymous() override;
  FilePtr adopt(FilePtr host, Role role) override;

  Tree& tree() { return tree_; }

 private:
  Tree::Entry directory_at(const std::string& path);

  Tree tree_;
};

}  // namespace twinvm::world
