// Calls that only ask about a file.

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "platforms/process/files/calls.h"
#include "platforms/process/files/self.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr int kStatFlags =
    AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE;

/// Linux never gives out this anonymous device, so no file of the host's has it.
constexpr dev_t kOwnDevice = 0;

struct stat status_of_own(const Description& own) {
  struct stat status {};
  status.st_dev = kOwnDevice;
  status.st_nlink = 1;
  status.st_blksize = kPageSize;
  status.st_mode = S_IRUSR | S_IWUSR;
  if (const auto* end = own.as<PipeEnd>()) {
    status.st_mode |= S_IFIFO;
    status.st_ino = end->pipe;
  } else if (const auto* socket = own.as<SocketEnd>()) {
    status.st_mode = S_IFSOCK | ACCESSPERMS;
    status.st_ino = socket->in.pipe;
  } else if (const auto* ref = own.as<SocketRef>()) {
    status.st_mode = S_IFSOCK | ACCESSPERMS;
    status.st_ino = ref->socket;
  } else if (const auto* terminal = own.as<TerminalEnd>()) {
    status.st_mode |= S_IFCHR | S_IWGRP;
    status.st_ino = terminal->master ? 0 : terminal->terminal;
    status.st_rdev = device_of(*terminal);
  } else if (const auto* entry = own.as<SelfEntry>()) {
    constexpr mode_t kReadableByAll = S_IRUSR | S_IRGRP | S_IROTH;
    constexpr mode_t kSearchable = S_IXUSR | S_IXGRP | S_IXOTH;
    status.st_mode = entry->type | kReadableByAll | (S_ISREG(entry->type) ? 0 : kSearchable);
    status.st_ino = inode_of_self(*entry);
  }
  return status;
}

struct stat status_of(Call& call, const Place& place) {
  const Answer answer = ask_about(call, place, {.op = Op::stat});
  if (!answer.own) return load<struct stat>(accepted(answer.reply).data);
  struct stat status = status_of_own(*answer.own);
  if (!call.in_version_1()) {
    status.st_uid = call.process().facts.effective_user;
    status.st_gid = call.process().facts.effective_group;
  }
  return status;
}

struct statx extended(const struct stat& status) {
  const auto timestamp = [](timespec time) {
    return statx_timestamp{.tv_sec = time.tv_sec, .tv_nsec = static_cast<unsigned>(time.tv_nsec)};
  };
  struct statx result {};
  result.stx_mask = STATX_BASIC_STATS;
  result.stx_blksize = status.st_blksize;
  result.stx_nlink = status.st_nlink;
  result.stx_uid = status.st_uid;
  result.stx_gid = status.st_gid;
  result.stx_mode = status.st_mode;
  result.stx_ino = status.st_ino;
  result.stx_size = status.st_size;
  result.stx_blocks = status.st_blocks;
  result.stx_atime = timestamp(status.st_atim);
  result.stx_ctime = timestamp(status.st_ctim);
  result.stx_mtime = timestamp(status.st_mtim);
  result.stx_rdev_major = major(status.st_rdev);
  result.stx_rdev_minor = minor(status.st_rdev);
  result.stx_dev_major = major(status.st_dev);
  result.stx_dev_minor = minor(status.st_dev);
  return result;
}

Result stat(Call& call, const Place& place, std::size_t index) {
  call.put(call.pointer(index), status_of(call, place));
  return 0;
}

Result sys_statx(Call& call) {
  const Place place = by_directory(call, 0, only(kStatFlags, call.arg<int>(2)));
  const Answer answer =
      ask_about(call, place, {.op = Op::extended_stat, .args = {0, call.arg<unsigned>(3)}});
  if (answer.own || answer.reply.result == -ENOSYS) {
    call.put(call.pointer(4), extended(status_of(call, place)));
  } else {
    call.write(call.pointer(4), accepted(answer.reply).data);
  }
  return 0;
}

Result statfs(Call& call, const Place& place) {
  const Answer answer = ask_about(call, place, {.op = Op::stat_file_system});
  struct statfs status {};
  if (answer.own) {
    status.f_type = ANON_INODE_FS_MAGIC;
    if (answer.own->as<PipeEnd>() != nullptr) status.f_type = PIPEFS_MAGIC;
    if (answer.own->as<SelfEntry>() != nullptr) status.f_type = PROC_SUPER_MAGIC;
    status.f_bsize = status.f_frsize = kPageSize;
    status.f_namelen = NAME_MAX;
  } else {
    status = load<struct statfs>(accepted(answer.reply).data);
  }
  call.put(call.pointer(1), status);
  return 0;
}

Result access(Call& call, const Place& place, int mode, int flags) {
  only(R_OK | W_OK | X_OK, mode);
  const Answer answer =
      ask_about(call, place, {.op = Op::access, .args = {flags & AT_EACCESS, mode}});
  if (!answer.own) return answer.reply.result;
  constexpr int kOwnerShift = 6;
  return (mode & ~(status_of_own(*answer.own).st_mode >> kOwnerShift)) == 0 ? 0 : -EACCES;
}

Result sys_faccessat2(Call& call) {
  const int flags = only(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, call.arg<int>(3));
  return access(call, by_directory(call, 0, flags), call.arg<int>(2), flags);
}

std::string target_of(Call& call, const Place& place) {
  // Everywhere else these two pass for directories.
  if (const auto* named = std::get_if<WorldPath>(&place.location)) {
    std::string process = std::to_string(call.process_id());
    if (named->path == "/proc/self") return process;
    if (named->path == "/proc/thread-self")
      return process + "/task/" + std::to_string(call.thread_id());
  }
  const Answer answer = ask_about(call, place, {.op = Op::read_link});
  if (!answer.own) return std::string{text_of(accepted(answer.reply).data)};
  const auto* entry = answer.own->as<SelfEntry>();
  if (entry == nullptr || !S_ISLNK(entry->type)) throw Refusal{EINVAL};
  return read_self(call, *entry);
}

Result read_link(Call& call, const Place& place, std::size_t index) {
  const int size = call.arg<int>(index + 1);
  if (size <= 0) return -EINVAL;
  const std::string target = target_of(call, place).substr(0, size);
  call.write(call.pointer(index), bytes_of_text(target));
  return std::ssize(target);
}

constexpr auto kStatusCalls = std::to_array<SystemCall>({
    {SYS_stat, [](Call& c) { return stat(c, by_path(c, 0), 1); }},
    {SYS_lstat, [](Call& c) { return stat(c, by_path(c, 0, AT_SYMLINK_NOFOLLOW), 1); }},
    {SYS_fstat, [](Call& c) { return stat(c, by_descriptor(c, 0), 1); }},
    {SYS_newfstatat,
     [](Call& c) { return stat(c, by_directory(c, 0, only(kStatFlags, c.arg<int>(3))), 2); }},
    {SYS_statx, sys_statx},
    {SYS_statfs, [](Call& c) { return statfs(c, by_path(c, 0)); }},
    {SYS_fstatfs, [](Call& c) { return statfs(c, by_descriptor(c, 0)); }},
    {SYS_access, [](Call& c) { return access(c, by_path(c, 0), c.arg<int>(1), 0); }},
    {SYS_faccessat, [](Call& c) { return access(c, by_directory(c, 0), c.arg<int>(2), 0); }},
    {SYS_faccessat2, sys_faccessat2},
    {SYS_readlink, [](Call& c) { return read_link(c, by_path(c, 0, AT_SYMLINK_NOFOLLOW), 1); }},
    {SYS_readlinkat,
     [](Call& c) {
       return read_link(c, by_directory(c, 0, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH), 2);
     }},
});

}  // namespace

SystemCalls status_calls() { return kStatusCalls; }

}  // namespace twinvm::process
