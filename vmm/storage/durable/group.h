#pragma once

#include <optional>

#include "storage/durable/directory.h"

// Which of a guest's checkpoints belong to those of a group. Each member first marks its own as
// prepared. The group's exists from the moment at which one member, the decider, renames its mark.

namespace twinvm::durable {

struct GroupMark {
  std::uint64_t id = 0;  ///< Random, and the same in all members.
  std::uint64_t members = 0;
  std::string decider;       ///< That member's directory.
  std::uint64_t number = 0;  ///< Of this member's checkpoint.

  void serialize(auto& archive) { archive(id, members, decider, number); }
};

void mark_prepared(const Directory& directory, const GroupMark& mark);

/// For the decider. Throws an Error if another member has called it off.
void mark_whole(const Directory& directory, std::uint64_t id);

/// Asks the decider about what is only prepared, and calls that off unless it is whole. Returns the
/// mark of the last whole one, if there is any. Throws an Error if the decider's directory cannot
/// be read.
std::optional<GroupMark> settle_group(const Directory& directory);

/// Whether it has any mark. A checkpoint of the guest alone is then of no use.
bool is_in_group(const Directory& directory);

/// The oldest checkpoint that has a mark.
std::optional<std::uint64_t> oldest_marked(const Directory& directory);

}  // namespace twinvm::durable
