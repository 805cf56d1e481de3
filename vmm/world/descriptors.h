#pragma once

// Ways to reach a file again that the guest has open.

#include <functional>
#include <optional>
#include <string>

#include "world/file.h"

namespace twinvm::world {

/// What /proc says of a descriptor. It need not be a path that leads there.
std::string path_of_descriptor(int fd);

/// "standard input" or "descriptor 3", for the user.
std::string name_of_descriptor(int fd);

/// Whether a file is kept by a server. That sets its time, and gets its bytes some time after they
/// are written.
bool is_remote(const std::string& path);

/// Whether the kernel makes a file up as it is read.
bool is_synthetic(const File& file);

/// Whether a path leads to this very file. A last symbolic link is not followed.
bool leads_to(const std::string& path, Identity identity);

/// Runs a job on a thread that shares no descriptors with the rest. It can open theirs through
/// /proc and close them again, which would otherwise drop the guest's record locks.
void apart(const std::function<void()>& job);

/// Gives `use` a descriptor that can read the same file, whatever `fd` was opened for. It must use
/// no other descriptor, and leave the offset as it was.
void with_reader(int fd, const std::function<void(int)>& use);

/// Fewer bytes only at the end of the file. Throws an Error that starts with `what`.
Bytes read_range(int fd, std::uint64_t offset, std::size_t size, std::string_view what);
void write_range(int fd, std::uint64_t offset, ByteView bytes, std::string_view what);

/// As open_file, even if the file's mode denies that to its owner: it may have been open since
/// before it got that mode.
Fd open_as_owner(const std::string& path, int flags);

}  // namespace twinvm::world
