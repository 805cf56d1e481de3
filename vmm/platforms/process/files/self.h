#pragma once

// The guest's own /proc/self.

#include "platforms/process/files/place.h"
#include "world/listing.h"

namespace twinvm::process {

/// The entry that a path below /proc/self names, or where a link sends the rest of it.
std::variant<SelfEntry, Location> walk_self(Call& call, const std::string& path, bool follow);

/// A file's text, or a link's target.
std::string read_self(Call& call, const SelfEntry& entry);

std::vector<world::Listed> list_self(Call& call, const SelfEntry& directory);

/// Only `comm` can be written, which renames its thread.
bool is_writable_self(const SelfEntry& entry);
std::int64_t write_self(Call& call, const SelfEntry& entry, ByteView bytes);

ino_t inode_of_self(const SelfEntry& entry);

}  // namespace twinvm::process
