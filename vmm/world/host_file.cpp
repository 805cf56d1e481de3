#include "world/host_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include <cstdio>

#include "base/address.h"
#include "base/error.h"
#include "base/syncing.h"
#include "world/ioctls.h"
#include "world/merge.h"
#include "world/operations.h"
#include "world/transfer.h"

namespace twinvm::world {
namespace {

struct stat status_of(const Fd& fd) {
  struct stat status {};
  ::fstat(fd.get(), &status);  // If it fails, so will whatever is asked of the file.
  return status;
}

Found found_at(int fd) {
  if (fd < 0) return {.error = errno};
  return {std::make_shared<HostFile>(Fd{fd})};
}

/// The reply of a system call that fills a structure.
template <class T>
Reply fill_with(auto&& system_call) {
  T value{};
  if (system_call(&value) < 0) return {-errno};
  return {0, copy_of(bytes_of(value))};
}

std::int64_t set_append(int fd, bool on) {
  const int flags = ::fcntl(fd, F_GETFL);
  return result_of(::fcntl(fd, F_SETFL, on ? flags | O_APPEND : flags & ~O_APPEND));
}

std::int64_t control_file(int fd, std::int64_t command, int argument) {
  if (command == F_GETPIPE_SZ || command == F_SETPIPE_SZ) {
    return result_of(::fcntl(fd, static_cast<int>(command), argument));
  }
  if (command != F_SETFL) return -EINVAL;
  const int rest = ::fcntl(fd, F_GETFL) & ~(O_DIRECT | O_NOATIME);
  if (::fcntl(fd, F_SETFL, rest | (argument & (O_DIRECT | O_NOATIME))) < 0) return -errno;
  return result_of(::fcntl(fd, F_SETFL, rest | (argument & O_NOATIME)));
}

std::int64_t has_writer(int fd) {
  pollfd entry{.fd = fd, .events = POLLIN};
  if (::poll(&entry, 1, 0) > 0) return 1;
  // Like read, tee tells an empty pipe from one without a writer. But it takes nothing.
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) < 0) return -errno;
  const Fd reader{ends[0]};
  const Fd writer{ends[1]};
  return ::tee(fd, writer.get(), 1, SPLICE_F_NONBLOCK) != 0 ? 1 : 0;
}

Reply inspect_socket(int fd, const Request& request) {
  const auto level = static_cast<int>(request.args[1]);
  const auto option = static_cast<int>(request.args[2]);
  // The request may be a faulty leader's, and reading this option clears it.
  if (level == SOL_SOCKET && option == SO_ERROR) return {-EINVAL};
  return fill(kPageSize, [&](char* to, auto room) -> std::int64_t {
    auto size = static_cast<socklen_t>(room);
    auto* name = reinterpret_cast<sockaddr*>(to);
    const SocketFact fact{request.args[0]};
    const int result = fact == SocketFact::name   ? ::getsockname(fd, name, &size)
                       : fact == SocketFact::peer ? ::getpeername(fd, name, &size)
                                                  : ::getsockopt(fd, level, option, to, &size);
    return result < 0 ? result : std::int64_t{size};
  });
}

Reply lock_range(int fd, std::int64_t command, Bytes lock) {
  const bool known =
      command == F_GETLK || command == F_SETLK || command == F_OFD_GETLK || command == F_OFD_SETLK;
  if (!known || lock.size() != sizeof(struct flock)) return {-EINVAL};
  if (::fcntl(fd, static_cast<int>(command), lock.data()) < 0) return {-errno};
  return {0, std::move(lock)};
}

Reply control(int fd, const Request& request) {
  const Ioctl* known = find_ioctl(static_cast<std::uint32_t>(request.args[0]));
  if (known == nullptr) return {-ENOTTY};
  const bool inspects = known->kind == Ioctl::Kind::inspects;
  if (inspects != (request.op == Op::inspect)) return {-ENOTTY};
  if (known->kind == Ioctl::Kind::takes_integer) {
    return {result_of(::ioctl(fd, known->number, request.args[1]))};
  }
  Bytes buffer = request.data;
  buffer.resize(known->size);
  if (::ioctl(fd, known->number, buffer.data()) < 0) return {-errno};
  return {0, inspects ? buffer : Bytes{}};
}

}  // namespace

Found open_on_host(int directory, const std::string& path, int flags, mode_t mode) {
  // O_ASYNC would signal the monitor.
  const int safe_flags = (flags & ~O_ASYNC) | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  const int fd = ::openat(directory, path.c_str(), safe_flags, mode);
  // The file system has agreed to O_DIRECT, which is set again for each transfer that wants it.
  if (fd >= 0 && (flags & O_DIRECT) != 0) ::fcntl(fd, F_SETFL, safe_flags & ~O_DIRECT);
  return found_at(fd);
}

HostFile::HostFile(Fd fd) : File(status_of(fd)), fd_(std::move(fd)) {}

Reply HostFile::perform(const Request& request) {
  return traits_of(request.op).subject == Subject::place ? perform_on_place(request)
                                                         : perform_on_handle(request);
}

Reply HostFile::perform_on_handle(const Request& request) {
  const int fd = fd_.get();
  const auto& args = request.args;
  const Bytes& data = request.data;
  const std::size_t size = transfer_size(args[0]);
  switch (request.op) {
    case Op::read:
    case Op::read_at:
    case Op::write:
    case Op::write_at: return transfer_on_host(fd, request);
    case Op::list:
      // The C library insists on a buffer, even for a size of zero.
      return fill(size + 1, [&](char* to, auto) { return ::getdents64(fd, to, size); });
    case Op::merge:
      return {Merge{request, static_cast<std::uint64_t>(status_of(fd_).st_size)}.apply(fd)};
    case Op::seek: return {result_of(::lseek(fd, args[0], static_cast<int>(args[1])))};
    case Op::sync: return {result_of(args[0] != 0 ? ::fdatasync(fd) : ::fsync(fd))};
    case Op::sync_file_system: return {result_of(sync_file_system(fd))};
    case Op::truncate: return {result_of(::ftruncate(fd, args[0]))};
    case Op::allocate:
      return {result_of(::fallocate(fd, static_cast<int>(args[0]), args[1], args[2]))};
    case Op::set_append: return {set_append(fd, args[0] != 0)};
    case Op::lock_file: return {result_of(::flock(fd, static_cast<int>(args[0]) | LOCK_NB))};
    case Op::lock_range: return lock_range(fd, args[0], data);
    case Op::control_file: return {control_file(fd, args[0], static_cast<int>(args[1]))};
    case Op::remove_watch: return {result_of(::inotify_rm_watch(fd, static_cast<int>(args[0])))};
    case Op::has_writer: return {has_writer(fd)};
    case Op::inspect_socket: return inspect_socket(fd, request);
    case Op::shut_down: return {result_of(::shutdown(fd, static_cast<int>(args[0])))};
    case Op::inspect:
    case Op::control: return control(fd, request);
    // A network file system reports delayed write errors at each close, even of a duplicate.
    case Op::close:
      return {::close(::fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0 && errno != EBADF ? -errno : 0};
    default: return {-ENOSYS};
  }
}

Reply HostFile::perform_on_place(const Request& request) const {
  const int fd = fd_.get();
  // Most calls on a descriptor refuse one that was opened with O_PATH, but all take this path.
  const std::string self = path_to_descriptor(fd);
  const char* path = self.c_str();
  const char* name = request.name.c_str();
  const Bytes& data = request.data;
  const auto argument = static_cast<int>(request.args[1]);
  switch (request.op) {
    case Op::stat: return fill_with<struct stat>([&](auto* to) { return ::fstat(fd, to); });
    case Op::extended_stat:
      return fill_with<struct statx>(
          [&](auto* to) { return ::statx(fd, "", AT_EMPTY_PATH, argument, to); });
    case Op::stat_file_system:
      return fill_with<struct statfs>([&](auto* to) { return ::fstatfs(fd, to); });
    case Op::access:
      return {result_of(
          ::faccessat(AT_FDCWD, path, argument, static_cast<int>(request.args[0] & AT_EACCESS)))};
    case Op::read_link:
      if (!S_ISLNK(type())) return {-EINVAL};
      return fill(PATH_MAX, [&](char* to, auto room) { return ::readlinkat(fd, "", to, room); });
    case Op::path_of:
      return fill(PATH_MAX, [&](char* to, auto room) { return ::readlink(path, to, room); });
    case Op::change_mode: return {result_of(::chmod(path, argument))};
    case Op::change_owner:
      return {result_of(::chown(path, argument, static_cast<gid_t>(request.args[2])))};
    case Op::change_times: {
      const auto times = load_all<timespec>(data);
      if (times.size() != 2) return {-EINVAL};
      return {result_of(::utimensat(AT_FDCWD, path, times.data(), 0))};
    }
    case Op::get_attribute:
      return fill(XATTR_SIZE_MAX,
                  [&](char* to, auto room) { return ::getxattr(path, name, to, room); });
    case Op::list_attributes:
      return fill(XATTR_LIST_MAX, [&](char* to, auto room) { return ::listxattr(path, to, room); });
    case Op::set_attribute:
      return {result_of(::setxattr(path, name, data.data(), data.size(), argument))};
    case Op::remove_attribute: return {result_of(::removexattr(path, name))};
    default: return {-ENOSYS};
  }
}

Found HostFile::open(int flags, mode_t mode, mode_t umask) {
  if ((flags & O_TMPFILE) == O_TMPFILE) return create(".", flags, mode, umask);
  return open_on_host(AT_FDCWD, path_to_descriptor(fd_.get()), flags & ~(O_NOFOLLOW | O_CREAT));
}

Found HostFile::lookup(const std::string& name) {
  // Only O_DIRECTORY sets off an automount.
  Found found = open_on_host(fd_.get(), name, O_PATH | O_NOFOLLOW | O_DIRECTORY);
  return found.error == ENOTDIR ? open_on_host(fd_.get(), name, O_PATH | O_NOFOLLOW) : found;
}

Found HostFile::create(const std::string& name, int flags, mode_t mode, mode_t umask) {
  const ScopedUmask scoped{umask};
  return open_on_host(fd_.get(), name, flags | O_NOFOLLOW, mode);
}

std::int64_t HostFile::change_entry(const std::string& name, const Request& request) {
  const int fd = fd_.get();
  switch (request.op) {
    case Op::make_node: {
      const auto mode = static_cast<mode_t>(request.args[0]);
      const ScopedUmask scoped{static_cast<mode_t>(request.args[1])};
      if (S_ISDIR(mode)) return result_of(::mkdirat(fd, name.c_str(), mode & ALLPERMS));
      if (S_ISCHR(mode) || S_ISBLK(mode)) return -EPERM;
      return result_of(::mknodat(fd, name.c_str(), mode, 0));
    }
    case Op::make_symlink: return result_of(::symlinkat(request.name.c_str(), fd, name.c_str()));
    case Op::remove:
      return result_of(::unlinkat(fd, name.c_str(), static_cast<int>(request.args[0])));
    default: return -ENOSYS;
  }
}

std::int64_t HostFile::rename(const std::string& name, File& to, const std::string& new_name,
                              unsigned flags) {
  return result_of(::renameat2(fd_.get(), name.c_str(), to.descriptor(), new_name.c_str(), flags));
}

std::int64_t HostFile::link(File& source, const std::string& name) {
  return result_of(::linkat(AT_FDCWD, path_to_descriptor(source.descriptor()).c_str(), fd_.get(),
                            name.c_str(), AT_SYMLINK_FOLLOW));
}

Found HostFileSystem::root() { return open_on_host(AT_FDCWD, "/", O_PATH); }

Found HostFileSystem::working_directory() { return open_on_host(AT_FDCWD, ".", O_PATH); }

Found HostFileSystem::create_anonymous() { return found_at(::memfd_create("guest", MFD_CLOEXEC)); }

}  // namespace twinvm::world
