// The Server's requests about open files and folders.

#include <dirent.h>
#include <fcntl.h>

#include "platforms/pc/share/server.h"

namespace twinvm::pc::share {

/// The guest's kernel gives every offset, and asks for each flush, so no other flag is passed on.
Handle Server::open_again(Handle place, int flags) {
  const mode_t mode = status_of(place).st_mode;
  const bool writes = (flags & O_ACCMODE) != O_RDONLY;
  if (writes) require_writable();
  if ((!S_ISREG(mode) && !S_ISDIR(mode)) || (writes && (mode & (S_ISUID | S_ISGID)) != 0))
    throw Refusal{EPERM};
  return Handle{ask({.op = Op::open, .handle = place, .args = {flags & O_ACCMODE}}).result};
}

Bytes Server::keep_open(Handle handle, NodeId node) {
  std::erase(borrowed_, handle);
  session_.open[handle] = node;
  return copy_of(bytes_of(fuse_open_out{.fh = static_cast<std::uint64_t>(handle)}));
}

Bytes Server::create() {
  require_writable();
  const auto in = take<fuse_create_in>();
  const Handle folder = place_of(header_.nodeid);
  const std::string name = take_name();
  const Handle file{ask({.op = Op::open,
                         .handle = folder,
                         .args = {(in.flags & O_ACCMODE) | O_CREAT | O_EXCL, in.mode & ACCESSPERMS},
                         .path = name})
                        .result};
  Bytes reply = look_up(folder, name);
  std::ranges::copy(keep_open(file, load<fuse_entry_out>(reply).nodeid), std::back_inserter(reply));
  return reply;
}

Bytes Server::read() {
  const auto in = take<fuse_read_in>();
  const auto size = static_cast<std::int64_t>(std::min<std::size_t>(in.size, room_));
  return ask({.op = Op::read_at,
              .handle = opened(in.fh),
              .args = {size, static_cast<std::int64_t>(in.offset)}})
      .data;
}

Bytes Server::write() {
  const auto in = take<fuse_write_in>();
  if (in.size > rest_.size()) throw Refusal{EINVAL};
  const Reply reply = ask({.op = Op::write_at,
                           .handle = opened(in.fh),
                           .args = {static_cast<std::int64_t>(in.offset)},
                           .data = copy_of(rest_.first(in.size))});
  return copy_of(bytes_of(fuse_write_out{.size = static_cast<std::uint32_t>(reply.result)}));
}

Bytes Server::list() {
  const auto in = take<fuse_read_in>();
  const Handle folder = opened(in.fh);
  const std::size_t room = std::min<std::size_t>(in.size, room_);
  ask({.op = Op::seek, .handle = folder, .args = {static_cast<std::int64_t>(in.offset), SEEK_SET}});
  const Bytes records =
      ask({.op = Op::list, .handle = folder, .args = {static_cast<std::int64_t>(room)}}).data;

  Bytes reply;
  for (ByteView rest = records; !rest.empty();
       rest = rest.subspan(load<std::uint16_t>(rest, offsetof(dirent64, d_reclen)))) {
    std::string_view name = text_of(rest.subspan(offsetof(dirent64, d_name)));
    name = name.substr(0, name.find('\0'));
    const std::size_t at = reply.size(), size = FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET + name.size());
    if (!fits(at, size, room)) break;
    reply.resize(at + size);
    const ByteSpan entry = ByteSpan{reply}.subspan(at);
    store(entry, offsetof(fuse_dirent, ino), load<std::uint64_t>(rest, offsetof(dirent64, d_ino)));
    store(entry, offsetof(fuse_dirent, off), load<std::uint64_t>(rest, offsetof(dirent64, d_off)));
    store<std::uint32_t>(entry, offsetof(fuse_dirent, namelen), name.size());
    store<std::uint32_t>(entry, offsetof(fuse_dirent, type), rest[offsetof(dirent64, d_type)]);
    copy_bytes(bytes_of_text(name), entry.subspan(FUSE_NAME_OFFSET));
  }
  return reply;
}

Bytes Server::release() {
  session_.open.erase(borrowed_.emplace_back(opened(take<fuse_release_in>().fh)));
  return {};
}

}  // namespace twinvm::pc::share
