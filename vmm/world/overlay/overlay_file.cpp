// OverlayFile as an open file: its bytes, offset and locks.

#include "world/overlay/overlay_file.h"

#include <sys/file.h>

#include <algorithm>

#include "world/merge.h"
#include "world/operations.h"

namespace twinvm::world {

OverlayFile::OverlayFile(Tree& tree, NodePtr node, int flags, FilePtr original)
    : File(node->status),
      tree_(tree),
      node_(std::move(node)),
      flags_(flags),
      original_(std::move(original)) {}

OverlayFile::~OverlayFile() {
  if ((flags_ & O_PATH) != 0) return;
  node_->file_locks.release({Locks::owner_for(this)});
  node_->range_locks.release({Locks::owner_for(this)});
  node_->range_locks.release({});
}

Reply OverlayFile::perform(const Request& request) {
  if (request.op == Op::stat && original_ && !node_->changed) return original_->perform(request);
  if (traits_of(request.op).subject == Subject::place)
    return node_->perform(request, tree_.budget());
  if ((flags_ & O_PATH) != 0) return {-EBADF};
  auto args = request.args;
  switch (request.op) {
    case Op::read: {
      Reply reply = read(offset_, transfer_size(args[0]));
      offset_ += std::ssize(reply.data);
      return reply;
    }
    case Op::read_at: return read(args[1], transfer_size(args[0]));
    case Op::write: return {write(offset_, request.data)};
    case Op::write_at: return {write(args[0], request.data)};
    case Op::merge: return {merge(request)};
    case Op::seek: return {seek(args[0], args[1])};
    case Op::list: return list(transfer_size(args[0]));
    case Op::truncate: return {writable() && args[0] >= 0 ? resize(args[0]) : -EINVAL};
    case Op::allocate: return {allocate(args[0], args[1], args[2])};
    case Op::set_append: flags_ = args[0] != 0 ? flags_ | O_APPEND : flags_ & ~O_APPEND; return {};
    case Op::lock_file: return {lock_file(args[0] & ~LOCK_NB)};
    case Op::lock_range:
      if (request.data.size() != sizeof(struct flock)) return {-EINVAL};
      return lock_range(args[0], load<struct flock>(request.data));
    case Op::sync:
    case Op::sync_file_system:
    case Op::close: return {};
    case Op::inspect:
    case Op::control: return {-ENOTTY};
    default: return {-EROFS};
  }
}

std::int64_t OverlayFile::size() {
  if (node_->contents) return static_cast<std::int64_t>(node_->contents->size());
  if (!original_) return node_->status.st_size;
  // Unlike stat, this also knows the size of a block device.
  return std::max<std::int64_t>(original_->perform({.op = Op::seek, .args = {0, SEEK_END}}).result,
                                0);
}

Contents& OverlayFile::own_contents() {
  return node_->contents ? *node_->contents : node_->contents.emplace(tree_.budget(), size());
}

Reply OverlayFile::read(std::int64_t offset, std::size_t size) {
  if ((flags_ & O_ACCMODE) == O_WRONLY) return {-EBADF};
  if (node_->is_directory()) return {-EISDIR};
  if (offset < 0) return {-EINVAL};
  if (node_->contents) return node_->contents->read(original_.get(), offset, size);
  if (!original_) return {-EIO};
  return original_->perform({.op = Op::read_at, .args = {static_cast<std::int64_t>(size), offset}});
}

std::int64_t OverlayFile::write(std::int64_t& offset, ByteView bytes) {
  if (!writable()) return -EBADF;
  if (offset < 0) return -EINVAL;
  if ((flags_ & O_APPEND) != 0) offset = size();
  const std::int64_t count = own_contents().write(original_.get(), offset, bytes);
  if (count > 0) offset += count;
  node_->modify();
  return count;
}

std::int64_t OverlayFile::merge(const Request& request) {
  if (!writable()) return -EBADF;
  const Merge stores{request, static_cast<std::uint64_t>(size())};
  Reply present = read(stores.offset, stores.after.size());
  if (present.result <= 0) return present.result;
  const std::int64_t result = stores.apply(present.data, [&](std::int64_t at, ByteView bytes) {
    copy_bytes(bytes, ByteSpan{present.data}.subspan(at - stores.offset));
    return std::ssize(bytes);
  });
  if (result < 0) return result;
  node_->modify();
  const std::int64_t count = own_contents().write(original_.get(), stores.offset, present.data);
  return count < 0 || count == result ? count : -ENOSPC;
}

std::int64_t OverlayFile::seek(std::int64_t offset, std::int64_t whence) {
  if (whence == SEEK_DATA || whence == SEEK_HOLE) {
    // As far as the guest is told, the only hole is at the end.
    if (offset < 0 || offset >= size()) return -ENXIO;
    return offset_ = whence == SEEK_DATA ? offset : size();
  }
  if (whence != SEEK_SET && whence != SEEK_CUR && whence != SEEK_END) return -EINVAL;
  std::int64_t target = whence == SEEK_CUR ? offset_ : 0;
  if (whence == SEEK_END) target = size();
  if (__builtin_add_overflow(target, offset, &target) || target < 0) return -EINVAL;
  return offset_ = target;
}

std::int64_t OverlayFile::resize(std::int64_t size) {
  own_contents().resize(size);
  node_->modify();
  return 0;
}

std::int64_t OverlayFile::allocate(std::int64_t mode, std::int64_t offset, std::int64_t length) {
  if (offset < 0 || length <= 0) return -EINVAL;
  if (!writable()) return -EBADF;
  if ((mode & ~FALLOC_FL_KEEP_SIZE) != 0) return -EOPNOTSUPP;
  if (!fits(offset, length, INT64_MAX)) return -EFBIG;
  return mode == 0 ? resize(std::max(size(), offset + length)) : 0;
}

Reply OverlayFile::list(std::size_t size) {
  if (!node_->is_directory()) return {-ENOTDIR};
  if (node_->status.st_nlink == 0) return {-ENOENT};
  if (offset_ == 0 || listing_.empty()) listing_ = tree_.list(*node_);
  return list_from(listing_, offset_, size);
}

std::int64_t OverlayFile::lock_file(std::int64_t operation) {
  if (operation != LOCK_SH && operation != LOCK_EX && operation != LOCK_UN) return -EINVAL;
  const Locks::Lock lock{Locks::owner_for(this), operation == LOCK_EX};
  node_->file_locks.release(lock);
  if (operation == LOCK_UN) return 0;
  if (node_->file_locks.conflict(lock)) return -EAGAIN;
  node_->file_locks.take(lock);
  return 0;
}

Reply OverlayFile::lock_range(std::int64_t command, struct flock given) {
  const bool of_process = command == F_GETLK || command == F_SETLK;
  Locks::Lock lock{of_process ? 0 : Locks::owner_for(this), given.l_type == F_WRLCK};
  std::int64_t whence = given.l_whence == SEEK_CUR ? offset_ : 0;
  if (given.l_whence == SEEK_END) whence = size();
  if (const int error = Locks::measure(lock, given, whence)) return {-error};

  const auto conflict = node_->range_locks.conflict(lock);
  if (command == F_GETLK || command == F_OFD_GETLK) {
    given.l_type = F_UNLCK;
    if (conflict) {
      given = {.l_type = conflict->exclusive ? short{F_WRLCK} : short{F_RDLCK},
               .l_start = conflict->start,
               .l_len = conflict->end == INT64_MAX ? 0 : conflict->end - conflict->start,
               .l_pid = -1};
    }
  } else if (given.l_type == F_UNLCK) {
    node_->range_locks.release(lock);
  } else if (conflict) {
    return {-EAGAIN};
  } else {
    node_->range_locks.take(lock);
  }
  return {0, copy_of(bytes_of(given))};
}

}  // namespace twinvm::world
