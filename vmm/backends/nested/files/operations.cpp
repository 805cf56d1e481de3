#include "backends/nested/files/operations.h"

#include <dirent.h>
#include <sys/statvfs.h>

#include <array>
#include <cerrno>
#include <climits>
#include <span>

#include "backends/nested/files/message.h"

namespace twinvm::nested::files {
namespace {

using Request = fuse_req_t;
using Name = const char*;
using File = fuse_file_info*;

/// An errno to reply with.
struct Refusal {
  int error;
};

template <class T>
T host(T result) {
  if (result < 0) throw Refusal{errno};
  return result;
}

Served& served(Request request) { return *static_cast<Served*>(fuse_req_userdata(request)); }
int handle(Request request, NodeId node) { return served(request).nodes.handle(node); }
std::string path(Request request, NodeId node) { return served(request).nodes.path(node); }
void done(Request request) { fuse_reply_err(request, 0); }

struct stat status_of(int fd) {
  struct stat status {};
  host(::fstat(fd, &status));
  return status;
}

/// How long the kernel inside may go without asking again. Files and missing names are asked about
/// every time, so that it sees the host's changes at once. The way to them is spared that,
/// unless nothing is to be cached.
double seconds_valid(Request request, const struct stat& status) {
  if (served(request).uncached) return 0;
  return S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode) ? 1 : 0;
}

/// Has the kernel look again for a directory that the host removed, and may have made anew.
int directory(Request request, NodeId node) {
  const int fd = handle(request, node);
  if (status_of(fd).st_nlink == 0) throw Refusal{ESTALE};
  return fd;
}

fuse_entry_param entry_of(Request request, NodeId parent, Name name) {
  Fd found{host(::openat(directory(request, parent), name, O_PATH | O_NOFOLLOW | O_CLOEXEC))};
  Nodes& nodes = served(request).nodes;
  fuse_entry_param entry{.attr = status_of(found.get())};
  entry.ino = nodes.remember(std::move(found), entry.attr);
  entry.attr.st_ino = nodes.inode_inside(entry.attr.st_dev, entry.attr.st_ino);
  entry.attr_timeout = entry.entry_timeout = seconds_valid(request, entry.attr);
  return entry;
}

void lookup(Request request, NodeId parent, Name name) {
  const fuse_entry_param entry = entry_of(request, parent, name);
  fuse_reply_entry(request, &entry);
}

void forget(Request request, NodeId node, std::uint64_t references) {
  served(request).nodes.forget(node, references);
  fuse_reply_none(request);
}

void get_attributes(Request request, NodeId node, File /*file*/) {
  struct stat status = status_of(handle(request, node));
  status.st_ino = served(request).nodes.inode_inside(status.st_dev, status.st_ino);
  fuse_reply_attr(request, &status, seconds_valid(request, status));
}

void set_attributes(Request request, NodeId node, struct stat* to, int which, File file) {
  const std::string name = path(request, node);
  const auto has = [&](int bits) { return (which & bits) != 0; };
  const auto time = [&](int given, int now, timespec value) {
    return has(now) ? timespec{0, UTIME_NOW} : has(given) ? value : timespec{0, UTIME_OMIT};
  };
  if (has(FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)) {
    host(::fchownat(handle(request, node), "", has(FUSE_SET_ATTR_UID) ? to->st_uid : -1,
                    has(FUSE_SET_ATTR_GID) ? to->st_gid : -1, AT_EMPTY_PATH));
  }
  if (has(FUSE_SET_ATTR_MODE)) host(::chmod(name.c_str(), to->st_mode));
  if (has(FUSE_SET_ATTR_SIZE)) {
    host(file != nullptr ? ::ftruncate(file->fh, to->st_size)
                         : ::truncate(name.c_str(), to->st_size));
  }
  if (has(FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)) {
    const std::array times{time(FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, to->st_atim),
                           time(FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, to->st_mtim)};
    host(::utimensat(AT_FDCWD, name.c_str(), times.data(), 0));
  }
  get_attributes(request, node, file);
}

void check_access(Request request, NodeId node, int mask) {
  host(::faccessat(AT_FDCWD, path(request, node).c_str(), mask, AT_EACCESS));
  done(request);
}

void describe_file_system(Request request, NodeId node) {
  struct statvfs status {};
  host(::fstatvfs(handle(request, node), &status));
  fuse_reply_statfs(request, &status);
}

void read_link(Request request, NodeId node) {
  std::array<char, PATH_MAX + 1> target{};
  host(::readlinkat(handle(request, node), "", target.data(), PATH_MAX));
  fuse_reply_readlink(request, target.data());
}

void make_node(Request request, NodeId parent, Name name, mode_t mode, dev_t device) {
  host(::mknodat(handle(request, parent), name, mode, device));
  lookup(request, parent, name);
}

void make_directory(Request request, NodeId parent, Name name, mode_t mode) {
  host(::mkdirat(handle(request, parent), name, mode));
  lookup(request, parent, name);
}

void make_symlink(Request request, Name target, NodeId parent, Name name) {
  host(::symlinkat(target, handle(request, parent), name));
  lookup(request, parent, name);
}

void make_link(Request request, NodeId node, NodeId parent, Name name) {
  host(::linkat(AT_FDCWD, path(request, node).c_str(), handle(request, parent), name,
                AT_SYMLINK_FOLLOW));
  lookup(request, parent, name);
}

template <int kFlags>
void remove_name(Request request, NodeId parent, Name name) {
  host(::unlinkat(handle(request, parent), name, kFlags));
  done(request);
}

void move_name(Request request, NodeId from, Name old_name, NodeId to, Name name, unsigned flags) {
  host(::renameat2(handle(request, from), old_name, handle(request, to), name, flags));
  done(request);
}

/// Buffers here are not aligned for O_DIRECT, and the kernel inside has dealt with O_NOFOLLOW.
int host_flags(File file) { return (file->flags & ~(O_DIRECT | O_NOFOLLOW)) | O_CLOEXEC; }

void keep_open(Request request, File file, Fd fd) {
  const int number = fd.get();
  file->fh = number;
  // A cached page misses what another process stores through a mapping, and is written back whole.
  file->direct_io = served(request).uncached;
  served(request).open_files.emplace(number, std::move(fd));
}

void open_node(Request request, NodeId node, File file) {
  keep_open(request, file, Fd{host(::open(path(request, node).c_str(), host_flags(file)))});
  fuse_reply_open(request, file);
}

void create(Request request, NodeId parent, Name name, mode_t mode, File file) {
  Fd created{host(::openat(handle(request, parent), name, host_flags(file) | O_NOFOLLOW, mode))};
  const fuse_entry_param entry = entry_of(request, parent, name);
  keep_open(request, file, std::move(created));
  fuse_reply_create(request, &entry, file);
}

void flush(Request request, NodeId node, File file) {
  served(request).locks.release_owner(node, file->lock_owner);
  done(request);
}

void release(Request request, NodeId /*node*/, File file) {
  served(request).locks.release_file(file->fh);
  served(request).open_files.erase(file->fh);
  done(request);
}

void read_data(Request request, NodeId /*node*/, std::size_t size, off_t offset, File file) {
  std::vector<char> data(size);
  fuse_reply_buf(request, data.data(), host(::pread(file->fh, data.data(), size, offset)));
}

void write_data(Request request, NodeId /*node*/, const char* data, std::size_t size, off_t offset,
                File file) {
  // F_SETFL inside is not passed on, and a mapping's pages are never appended.
  const int flags = host(::fcntl(file->fh, F_GETFL));
  if (((flags ^ file->flags) & O_APPEND) != 0) host(::fcntl(file->fh, F_SETFL, flags ^ O_APPEND));
  fuse_reply_write(request, host(::pwrite(file->fh, data, size, offset)));
}

void synchronise(Request request, NodeId node, int data_only, File file) {
  if (node == FUSE_ROOT_ID) ::sync();  // See base/syncing.h.
  host(data_only != 0 ? ::fdatasync(file->fh) : ::fsync(file->fh));
  done(request);
}

void allocate(Request request, NodeId /*node*/, int mode, off_t offset, off_t size, File file) {
  host(::fallocate(file->fh, mode, offset, size));
  done(request);
}

void seek(Request request, NodeId /*node*/, off_t offset, int whence, File file) {
  fuse_reply_lseek(request, host(::lseek(file->fh, offset, whence)));
}

void list(Request request, NodeId /*node*/, std::size_t size, off_t offset, File file) {
  const dev_t device = status_of(file->fh).st_dev;
  std::vector<char> found(size);
  host(::lseek(file->fh, offset, SEEK_SET));
  const ssize_t count = host(::getdents64(file->fh, found.data(), found.size()));

  std::vector<char> reply(size);
  std::size_t used = 0;
  for (ssize_t at = 0; at < count;) {
    const auto* entry = reinterpret_cast<const dirent64*>(&found[at]);
    struct stat status {};
    status.st_ino = served(request).nodes.inode_inside(device, entry->d_ino);
    status.st_mode = DTTOIF(entry->d_type);
    const std::size_t length = fuse_add_direntry(request, reply.data() + used, size - used,
                                                 entry->d_name, &status, entry->d_off);
    if (length > size - used) break;
    used += length;
    at += entry->d_reclen;
  }
  fuse_reply_buf(request, reply.data(), used);
}

void test_lock(Request request, NodeId node, File file, struct flock* range) {
  served(request).locks.test(request, node, *file, *range);
}

void set_lock(Request request, NodeId node, File file, struct flock* range, int wait) {
  served(request).locks.set(request, node, *file, *range, wait != 0);
}

void lock_whole(Request request, NodeId /*node*/, File file, int operation) {
  served(request).locks.set_whole(request, *file, operation);
}

/// Turns an operation's Refusal into its reply.
template <auto kOperation, class... Arguments>
void guarded(Request request, Arguments... arguments) {
  try {
    kOperation(request, arguments...);
  } catch (const Refusal& refusal) {
    fuse_reply_err(request, refusal.error);
  }
}

}  // namespace

fuse_lowlevel_ops operations() {
  return {.init = [](void*, fuse_conn_info* limits) { limits->max_write = kLargestTransfer; },
          .lookup = guarded<lookup>,
          .forget = forget,
          .getattr = guarded<get_attributes>,
          .setattr = guarded<set_attributes>,
          .readlink = guarded<read_link>,
          .mknod = guarded<make_node>,
          .mkdir = guarded<make_directory>,
          .unlink = guarded<remove_name<0>>,
          .rmdir = guarded<remove_name<AT_REMOVEDIR>>,
          .symlink = guarded<make_symlink>,
          .rename = guarded<move_name>,
          .link = guarded<make_link>,
          .open = guarded<open_node>,
          .read = guarded<read_data>,
          .write = guarded<write_data>,
          .flush = flush,
          .release = release,
          .fsync = guarded<synchronise>,
          .opendir = guarded<open_node>,
          .readdir = guarded<list>,
          .releasedir = release,
          .fsyncdir = guarded<synchronise>,
          .statfs = guarded<describe_file_system>,
          .access = guarded<check_access>,
          .create = guarded<create>,
          .getlk = test_lock,
          .setlk = set_lock,
          .flock = lock_whole,
          .fallocate = guarded<allocate>,
          .lseek = guarded<seek>};
}

}  // namespace twinvm::nested::files
