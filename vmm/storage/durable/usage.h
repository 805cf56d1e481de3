#pragma once

#include "storage/durable/storage.h"
#include "world/saving/saved.h"

namespace twinvm::durable {

/// The regular files that a guest has had open. What it has made of them is in its state, so it
/// may be resumed only with them as they were.
class Usage {
 public:
  /// It takes no notice of the files below `own`.
  explicit Usage(const Path& own) : own_(own.native() + '/') {}

  void add(const std::string& path, bool shared = false);

  /// The entry may be a directory, and the move may yet fail.
  void before_move(const std::string& from, const std::string& to);

  /// How they are now. Those that are gone are forgotten.
  std::map<std::string, world::UsedFile> survey();

 private:
  struct Entry {
    world::UsedFile file;
    std::optional<Duration> summed;  ///< The change time for which its checksum holds.
  };

  std::string own_;
  std::map<std::string, Entry> entries_;
};

/// Throws an Error that names the used files which are not as they were. It looks at those that are
/// `wanted` and not accepted.
void verify_used(const world::SavedWorld& saved, const world::Resumption& resumption,
                 const std::function<bool(const std::string&)>& wanted);

}  // namespace twinvm::durable
