#pragma once

#include "storage/durable/checkpoint.h"
#include "storage/durable/directory.h"

namespace twinvm::durable {

/// The last whole checkpoint of a directory, with those that it is a difference from.
class Chain {
 public:
  /// Reads and verifies every file of it. Throws an Error if no checkpoint is whole, or if one has
  /// a newer format. With `only`, no other will do.
  explicit Chain(const Directory& directory, std::optional<std::uint64_t> only = {});

  /// With the origin, even if it is not a full one.
  const Checkpoint& last() const { return last_; }
  const Header& first() const { return first_; }

  /// Lines that tell the user of later checkpoints which are damaged.
  const std::vector<std::string>& complaints() const { return complaints_; }

  world::Attachments::Blocks attachments() const;

  /// Oldest first, so a later page replaces an earlier one.
  void for_each_page(const std::function<void(const state::PageView&)>& take) const;

  void load(Replica& replica) const;

 private:
  bool follow(std::uint64_t number);
  const std::optional<Header>& verify(std::uint64_t number);

  Directory::Entries entries_;
  std::map<std::uint64_t, std::optional<Header>> verified_;  ///< Unset if it is damaged.
  std::vector<Path> files_;
  Header first_;
  Checkpoint last_;
  std::vector<std::string> complaints_;
};

/// The start of the last checkpoint that has a readable one, with the origin of a full one. It
/// takes no lock and is quick.
Checkpoint peek(const Directory& directory);

}  // namespace twinvm::durable
