#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <variant>

#include "base/format/raw.h"
#include "world/saving/saved.h"

namespace twinvm::durable {

namespace change {

/// A file before its first change since a checkpoint. What is appended needs no more than this.
struct Size {
  world::Stamp stamp;
  bool shared = false;  ///< Others may write to it too.

  void serialize(auto& archive) { archive(stamp, shared); }
};

struct Data {
  std::uint64_t offset = 0;
  Bytes bytes;

  void serialize(auto& archive) { archive(offset, bytes); }
};

struct Created {
  void serialize(auto& /*archive*/) {}
};

struct Removed {
  enum class Kept : std::uint8_t { nothing, link, copy };

  struct stat status {};
  std::string link_target;
  Kept kept = Kept::nothing;  ///< Beside the journal, under this change's position.

  void serialize(auto& archive) { archive(raw(status), link_target, kept); }
};

struct Renamed {
  std::string to;
  std::optional<ino_t> exchanged;  ///< The inode at the path, if the two were to trade places.

  void serialize(auto& archive) { archive(to, exchanged); }
};

/// Its mode, owner and times.
struct Status {
  struct stat status {};

  void serialize(auto& archive) { archive(raw(status)); }
};

struct Attribute {
  std::string name;
  std::optional<Bytes> value;

  void serialize(auto& archive) { archive(name, value); }
};

/// Someone else has changed the file, after a change of the guest's that undoing would go past.
struct Foreign {
  std::uint64_t after = 0;  ///< Where the journal ended at that change.

  void serialize(auto& archive) { archive(after); }
};

/// The guest has taken bytes from this FIFO that it neither wrote nor has in the checkpoint.
struct Drained {
  void serialize(auto& /*archive*/) {}
};

}  // namespace change

/// How one thing was before the guest changed it, or tried to. Changes are undone newest first, so
/// each path means what it did at the time.
struct Change {
  std::string path;
  std::variant<change::Size, change::Data, change::Created, change::Removed, change::Renamed,
               change::Status, change::Attribute, change::Foreign, change::Drained>
      what;

  void serialize(auto& archive) { archive(path, what); }
};

}  // namespace twinvm::durable
