// The Server's requests about names and attributes.

#include <fcntl.h>
#include <sys/statfs.h>

#include <cstdio>

#include "platforms/pc/share/server.h"

namespace twinvm::pc::share {
namespace {

/// For so long the guest may miss a change that was made on the host.
constexpr std::uint64_t kSecondsValid = 1;

/// The guest's users mean nothing to the host, so each file belongs to whoever asks about it.
fuse_attr attributes_of(const struct stat& status, const fuse_in_header& asker) {
  const auto wide = [](std::int64_t number) { return static_cast<std::uint64_t>(number); };
  const auto narrow = [](std::uint64_t number) { return static_cast<std::uint32_t>(number); };
  return {.ino = status.st_ino,
          .size = wide(status.st_size),
          .blocks = wide(status.st_blocks),
          .atime = wide(status.st_atim.tv_sec),
          .mtime = wide(status.st_mtim.tv_sec),
          .ctime = wide(status.st_ctim.tv_sec),
          .atimensec = narrow(status.st_atim.tv_nsec),
          .mtimensec = narrow(status.st_mtim.tv_nsec),
          .ctimensec = narrow(status.st_ctim.tv_nsec),
          .mode = status.st_mode,
          .nlink = narrow(status.st_nlink),
          .uid = asker.uid,
          .gid = asker.gid};
}

Bytes wanted_times(const fuse_setattr_in& in) {
  const auto time = [&](std::uint32_t given, std::uint32_t now, std::uint64_t seconds, long part) {
    if ((in.valid & now) != 0) return timespec{.tv_nsec = UTIME_NOW};
    return (in.valid & given) != 0 ? timespec{static_cast<time_t>(seconds), part}
                                   : timespec{.tv_nsec = UTIME_OMIT};
  };
  return copy_all(std::vector{time(FATTR_ATIME, FATTR_ATIME_NOW, in.atime, in.atimensec),
                              time(FATTR_MTIME, FATTR_MTIME_NOW, in.mtime, in.mtimensec)});
}

}  // namespace

Bytes Server::look_up(Handle folder, const std::string& name) {
  const struct stat status = status_of(folder, name);
  const auto node = session_.nodes.remember(header_.nodeid, name, status);
  if (!node) throw Refusal{ENFILE};
  return copy_of(bytes_of(fuse_entry_out{.nodeid = *node,
                                         .entry_valid = kSecondsValid,
                                         .attr_valid = kSecondsValid,
                                         .attr = attributes_of(status, header_)}));
}

Bytes Server::attributes(Handle file) {
  return copy_of(bytes_of(
      fuse_attr_out{.attr_valid = kSecondsValid, .attr = attributes_of(status_of(file), header_)}));
}

Bytes Server::set_attributes() {
  require_writable();
  const auto in = take<fuse_setattr_in>();
  const Handle file = (in.valid & FATTR_FH) != 0 ? opened(in.fh) : place_of(header_.nodeid);
  if ((in.valid & FATTR_MODE) != 0) {
    // A program that is set-user-ID would give its rights on the host to whoever ran it there.
    const mode_t type = status_of(file).st_mode;
    if (S_ISLNK(type)) throw Refusal{EOPNOTSUPP};
    ask({.op = Op::change_mode,
         .handle = file,
         .args = {0, in.mode & (S_ISDIR(type) ? ALLPERMS : ACCESSPERMS)}});
  }
  if ((in.valid & FATTR_SIZE) != 0) {
    const Handle writable = (in.valid & FATTR_FH) != 0 ? file : open_again(file, O_WRONLY);
    ask({.op = Op::truncate, .handle = writable, .args = {static_cast<std::int64_t>(in.size)}});
  }
  if ((in.valid & (FATTR_ATIME | FATTR_MTIME)) != 0) {
    ask({.op = Op::change_times, .handle = file, .data = wanted_times(in)});
  }
  return attributes(file);
}

Bytes Server::make(Op op, std::int64_t mode) {
  require_writable();
  const Handle folder = place_of(header_.nodeid);
  const std::string name = take_name();
  ask({.op = op,
       .handle = folder,
       .args = {mode},
       .path = name,
       .name = op == Op::make_symlink ? take_text() : ""});
  return look_up(folder, name);
}

Bytes Server::link() {
  require_writable();
  const Handle file = place_of(take<fuse_link_in>().oldnodeid);
  const Handle folder = place_of(header_.nodeid);
  const std::string name = take_name();
  ask({.op = Op::link, .handle = file, .new_handle = folder, .name = name});
  return look_up(folder, name);
}

Bytes Server::remove(int flags) {
  require_writable();
  const std::string name = take_name();
  ask({.op = Op::remove, .handle = place_of(header_.nodeid), .args = {flags}, .path = name});
  session_.nodes.unname({header_.nodeid, name});
  return {};
}

Bytes Server::rename(NodeId to, unsigned flags) {
  require_writable();
  if ((flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE)) != 0) throw Refusal{EINVAL};
  const std::string name = take_name(), new_name = take_name();
  ask({.op = Op::rename,
       .handle = place_of(header_.nodeid),
       .args = {flags},
       .path = name,
       .new_handle = place_of(to),
       .name = new_name});
  session_.nodes.rename({header_.nodeid, name}, {to, new_name}, (flags & RENAME_EXCHANGE) != 0);
  return {};
}

Bytes Server::describe_file_system() {
  const auto system =
      load<struct statfs>(ask({.op = Op::stat_file_system, .handle = session_.root}).data);
  return copy_of(bytes_of(fuse_kstatfs{.blocks = system.f_blocks,
                                       .bfree = system.f_bfree,
                                       .bavail = system.f_bavail,
                                       .files = system.f_files,
                                       .ffree = system.f_ffree,
                                       .bsize = static_cast<std::uint32_t>(system.f_bsize),
                                       .namelen = static_cast<std::uint32_t>(system.f_namelen),
                                       .frsize = static_cast<std::uint32_t>(system.f_frsize)}));
}

}  // namespace twinvm::pc::share
