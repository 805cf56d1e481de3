// The guest's locks. Its record locks are those of the monitor's process, which the host drops when
// any descriptor of the file is closed. So one that only the monitor closes has to stay open.

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "base/error.h"
#include "world/handles.h"

namespace twinvm::world {
namespace {

Request unlocking(int command) {
  const struct flock whole { .l_type = F_UNLCK };
  return {.op = Op::lock_range, .args = {command}, .data = copy_of(bytes_of(whole))};
}

}  // namespace

Reply Handles::lock(Channel& channel, const Request& request) {
  Reply reply = channel.file->perform(request);
  note_lock(channel, request, reply.result, offset_of(*channel.file));
  return reply;
}

void Handles::note_lock(Channel& channel, const Request& request, std::int64_t result,
                        std::int64_t offset) {
  File& file = *channel.file;
  const std::int64_t command = request.args[0];
  if (request.op == Op::lock_file) {
    // A lock that cannot be converted is lost.
    channel.file_lock = result == 0 ? static_cast<int>(command) & (LOCK_SH | LOCK_EX) : 0;
    return;
  }
  locked_.try_emplace(file.identity());
  if (result < 0 || (command != F_SETLK && command != F_OFD_SETLK)) return;

  const auto given = load<struct flock>(request.data);
  std::int64_t whence = given.l_whence == SEEK_CUR ? offset : 0;
  if (given.l_whence == SEEK_END) whence = current_status(file).st_size;
  Locks::Lock lock{command == F_SETLK ? 0 : Locks::owner_for(&channel), given.l_type == F_WRLCK};
  Locks::measure(lock, given, whence);
  if (command == F_SETLK) release_process_locks(file, lock);
  channel.range_locks.release(lock);
  if (given.l_type != F_UNLCK) channel.range_locks.take(lock);
}

void Handles::take_locks(Channel& channel) {
  std::vector<Request> requests;
  if (channel.file_lock != 0)
    requests.push_back({.op = Op::lock_file, .args = {channel.file_lock}});
  Locks own;
  for (Locks::Lock lock : channel.range_locks.held()) {
    const struct flock range {
      .l_type = lock.exclusive ? short{F_WRLCK} : short{F_RDLCK}, .l_start = lock.start,
      .l_len = lock.end == INT64_MAX ? 0 : lock.end - lock.start
    };
    requests.push_back({.op = Op::lock_range,
                        .args = {lock.owner == 0 ? F_SETLK : F_OFD_SETLK},
                        .data = copy_of(bytes_of(range))});
    if (lock.owner != 0) lock.owner = Locks::owner_for(&channel);
    own.take(lock);
    locked_.try_emplace(channel.file->identity());
  }
  channel.range_locks = std::move(own);
  for (const Request& request : requests) {
    if (channel.file->perform(request).result != 0)
      fail("the guest had a lock on {}, which someone else has now", channel.name());
  }
}

bool Handles::holds_exclusive_lock(const File& file) const {
  return std::ranges::any_of(channels_, [&](const auto& entry) {
    const Channel& channel = *entry.second;
    return channel.file->identity() == file.identity() &&
           (channel.file_lock == LOCK_EX ||
            std::ranges::any_of(channel.range_locks.held(), &Locks::Lock::exclusive));
  });
}

void Handles::release_process_locks(const File& file, const Locks::Lock& range) {
  for (const auto& [handle, channel] : channels_) {
    if (channel->file->identity() == file.identity()) channel->range_locks.release(range);
  }
}

void Handles::release_locks(File& file) {
  if (!may_be_locked(file)) return;
  // A mere position in the tree refuses, and closing one drops nothing.
  if (file.perform(unlocking(F_SETLK)).result < 0) return;
  release_process_locks(file, {});
  locked_.erase(file.identity());
}

void Handles::park(Channel& channel) {
  File& file = *channel.file;
  if (!may_be_locked(file) || (flags_on_host(file) & O_PATH) != 0) return;
  // The locks of the description do go with it, unless another process may have it too.
  if (channel.inherited_as < 0) {
    file.perform(unlocking(F_OFD_SETLK));
    file.perform({.op = Op::lock_file, .args = {LOCK_UN}});
  }
  locked_.at(file.identity()).emplace(channel.opened_with, channel.file);
}

/// Using a parked descriptor again keeps their number down. Null if none will do.
FilePtr Handles::unpark(File& target, int flags) {
  const auto parked = locked_.find(target.identity());
  if (parked == locked_.end() || !parked->second.contains(flags) || (flags & O_TRUNC) != 0) {
    return nullptr;
  }
  const int access = flags & O_ACCMODE;
  const int needed = (access != O_WRONLY ? R_OK : 0) | (access != O_RDONLY ? W_OK : 0);
  if (target.perform({.op = Op::access, .args = {AT_EACCESS, needed}}).result < 0) return nullptr;
  FilePtr file = std::move(parked->second.extract(flags).mapped());
  file->perform({.op = Op::seek, .args = {0, SEEK_SET}});
  file->perform({.op = Op::set_append, .args = {flags & O_APPEND}});
  return file;
}

}  // namespace twinvm::world
