#pragma once

// The directories that the guest's processes have in /proc.

#include "platforms/process/files/place.h"
#include "world/listing.h"

namespace twinvm::process {

/// The process with this id, or the caller for 0. Throws Refusal{ESRCH} if it is gone.
Process& owner_of_entry(Call& call, int id);

/// What /proc lists after the host's entries: the processes from `last` on, which it moves.
Reply list_processes(Call& call, int& last, std::size_t size);

/// The entry that a path names, or where a link sends the rest of it.
std::variant<SelfEntry, Location> walk_self(Call& call, const SelfPath& below, bool follow);

/// A file's text, or a link's target.
std::string read_self(Call& call, const SelfEntry& entry);

std::vector<world::Listed> list_self(Call& call, const SelfEntry& directory);

/// Only `comm` can be written, which renames its thread.
bool is_writable_self(const SelfEntry& entry);
std::int64_t write_self(Call& call, const SelfEntry& entry, ByteView bytes);

ino_t inode_of_self(const SelfEntry& entry);

}  // namespace twinvm::process
