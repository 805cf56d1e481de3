#include "platforms/pc/share/server.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include <climits>

#include "base/error.h"

namespace twinvm::pc::share {

Session begin_session(const SharedFolder& folder, World& world) {
  const Reply reply =
      world.call({.op = Op::open, .args = {O_PATH | O_DIRECTORY}, .path = folder.path});
  if (reply.result < 0) {
    fail("cannot share {}: {}", folder.path, describe_errno(static_cast<int>(-reply.result)));
  }
  return {.root = Handle{reply.result}};
}

Bytes Server::answer(ByteView request, std::size_t room) {
  fuse_out_header head{};
  rest_ = request;
  room_ = room - std::min(room, sizeof head);
  Bytes body;
  try {
    header_ = take<fuse_in_header>();
    head.unique = header_.unique;
    body = dispatch();
  } catch (const Refusal& refusal) {
    head.error = -refusal.error;
  }
  for (const Handle handle : std::exchange(borrowed_, {}))
    world_.call({.op = Op::close, .handle = handle});
  if (room < sizeof head) return {};
  // An older kernel has shorter structures, which are the starts of ours.
  body.resize(std::min(body.size(), room_));
  head.len = sizeof head + body.size();
  body.insert(body.begin(), bytes_of(head).begin(), bytes_of(head).end());
  return body;
}

Bytes Server::dispatch() {
  const NodeId node = header_.nodeid;
  switch (header_.opcode) {
    case FUSE_INIT: return begin();
    case FUSE_DESTROY: close_all(); return {};
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET: forget(); return {};
    case FUSE_LOOKUP: {
      const std::string name = take_name();
      return look_up(place_of(node), name);
    }
    case FUSE_GETATTR: return attributes(place_of(node));
    case FUSE_SETATTR: return set_attributes();
    case FUSE_READLINK: return ask({.op = Op::read_link, .handle = place_of(node)}).data;
    case FUSE_SYMLINK: return make(Op::make_symlink, 0);
    case FUSE_MKNOD:
      return make(Op::make_node, take<fuse_mknod_in>().mode & (S_IFMT | ACCESSPERMS));
    case FUSE_MKDIR: return make(Op::make_node, S_IFDIR | (take<fuse_mkdir_in>().mode & ALLPERMS));
    case FUSE_LINK: return link();
    case FUSE_UNLINK: return remove(0);
    case FUSE_RMDIR: return remove(AT_REMOVEDIR);
    case FUSE_RENAME: return rename(take<fuse_rename_in>().newdir, 0);
    case FUSE_RENAME2: {
      const auto in = take<fuse_rename2_in>();
      return rename(in.newdir, in.flags);
    }
    case FUSE_STATFS: return describe_file_system();
    case FUSE_OPEN:
    case FUSE_OPENDIR: {
      const auto flags = static_cast<int>(take<fuse_open_in>().flags);
      return keep_open(open_again(place_of(node), flags), node);
    }
    case FUSE_CREATE: return create();
    case FUSE_READ: return read();
    case FUSE_WRITE: return write();
    case FUSE_READDIR: return list();
    case FUSE_RELEASE:
    case FUSE_RELEASEDIR: return release();
    case FUSE_FSYNC:
    case FUSE_FSYNCDIR:
      return ask({.op = Op::sync, .handle = opened(take<fuse_fsync_in>().fh)}).data;
    case FUSE_SYNCFS:
      return ask({.op = Op::sync_file_system, .handle = open_again(session_.root, O_RDONLY)}).data;
    // The guest's kernel then does without, and keeps locks by itself.
    default: throw Refusal{ENOSYS};
  }
}

Bytes Server::begin() {
  constexpr std::uint32_t kMinorVersion = 31;
  constexpr std::uint16_t kMostPages = 64;
  const auto [major, minor, read_ahead, offered] = take<std::array<std::uint32_t, 4>>();
  if (major != FUSE_KERNEL_VERSION || minor < kMinorVersion) throw Refusal{EPROTO};
  close_all();
  return copy_of(bytes_of(
      fuse_init_out{.major = major,
                    .minor = kMinorVersion,
                    .max_readahead = read_ahead,
                    .flags = offered & (FUSE_BIG_WRITES | FUSE_AUTO_INVAL_DATA | FUSE_MAX_PAGES),
                    .max_write = kMostPages * kPageSize,
                    .time_gran = 1,
                    .max_pages = kMostPages}));
}

void Server::close_all() {
  for (const auto& [handle, node] : std::exchange(session_.open, {})) borrowed_.push_back(handle);
  session_.nodes = {};
}

void Server::forget() {
  if (header_.opcode == FUSE_FORGET)
    return session_.nodes.forget(header_.nodeid, take<fuse_forget_in>().nlookup);
  for (std::uint32_t left = take<fuse_batch_forget_in>().count; left > 0; --left) {
    const auto one = take<fuse_forget_one>();
    session_.nodes.forget(one.nodeid, one.nlookup);
  }
}

std::string Server::take_text() {
  const std::size_t end = text_of(rest_).find('\0');
  if (end >= PATH_MAX) throw Refusal{end == std::string_view::npos ? EINVAL : ENAMETOOLONG};
  return std::string{text_of(std::exchange(rest_, rest_.subspan(end + 1)).first(end))};
}

std::string Server::take_name() {
  std::string name = take_text();
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos)
    throw Refusal{EINVAL};
  return name;
}

Reply Server::ask(Request request) {
  constexpr std::int64_t kHighestErrno = 511;
  const bool opens = request.op == Op::open;
  Reply reply = world_.call(std::move(request));
  if (reply.result < 0) throw Refusal{static_cast<int>(std::min(-reply.result, kHighestErrno))};
  if (opens) borrowed_.push_back(Handle{reply.result});
  return reply;
}

/// A file that has lost its name can still be reached while it is open.
Handle Server::place_of(NodeId node) {
  if (node == Nodes::kRoot) return session_.root;
  if (const auto path = session_.nodes.path_of(node)) {
    const Reply reply =
        world_.call({.op = Op::open,
                     .handle = session_.root,
                     .args = {O_PATH | O_NOFOLLOW, 0, 0, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS},
                     .path = *path});
    if (reply.result >= 0 &&
        session_.nodes.is_still(node, status_of(borrowed_.emplace_back(Handle{reply.result})))) {
      return Handle{reply.result};
    }
  }
  for (const auto& [handle, its_node] : session_.open) {
    if (its_node == node && S_ISREG(status_of(handle).st_mode)) return handle;
  }
  throw Refusal{ESTALE};
}

Handle Server::opened(std::uint64_t handle) const {
  const auto found = session_.open.find(static_cast<Handle>(handle));
  if (found == session_.open.end()) throw Refusal{EBADF};
  return found->first;
}

struct stat Server::status_of(Handle handle, const std::string& name) {
  return load<struct stat>(
      ask({.op = Op::stat, .handle = handle, .args = {AT_SYMLINK_NOFOLLOW}, .path = name}).data);
}

void Server::require_writable() const {
  if (folder_.read_only) throw Refusal{EROFS};
}

}  // namespace twinvm::pc::share
