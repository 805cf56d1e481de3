// Opening, duplicating and closing.

#include <linux/close_range.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/mman.h>

#include <csignal>
#include <vector>

#include "platforms/process/families.h"
#include "platforms/process/files/calls.h"
#include "platforms/process/files/closing.h"
#include "platforms/process/files/seals.h"
#include "platforms/process/files/self.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// The C library defines O_LARGEFILE as 0, but the kernel reports it.
constexpr int kLargeFile = 0100000;

constexpr int kOnlyForOpening = O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC;
constexpr int kKeptWithPath = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr std::size_t kLongestMemoryFileName = 249;

WorldFile file_from(const Reply& opened) {
  return {Handle{accepted(opened.result)}, load<mode_t>(opened.data) & S_IFMT};
}

/// A second description of something that is open already, or the first of one in /proc/self.
Description::Object reopen(Call& call, Description own, int flags) {
  if ((flags & O_CREAT) != 0 && (flags & O_EXCL) != 0) throw Refusal{EEXIST};
  auto* entry = own.as<SelfEntry>();
  if ((flags & O_DIRECTORY) != 0 && (entry == nullptr || !S_ISDIR(entry->type))) {
    throw Refusal{ENOTDIR};
  }
  // It would not keep the pipe alive.
  if (own.as<PipeEnd>() != nullptr && (flags & O_PATH) != 0) {
    call.unsupported("O_PATH on a pipe", ENXIO);
    throw Refusal{ENXIO};
  }
  if (own.as<WorldFile>() != nullptr || own.as<PipeEnd>() != nullptr) return own.object;
  if (const auto* end = own.as<TerminalEnd>()) return open_terminal(call, *end, flags);
  if (entry == nullptr) throw Refusal{ENXIO};
  if ((flags & O_PATH) != 0) return *entry;
  if (S_ISLNK(entry->type)) throw Refusal{ELOOP};
  if ((flags & O_ACCMODE) != O_RDONLY && !is_writable_self(*entry)) {
    throw Refusal{S_ISDIR(entry->type) ? EISDIR : EACCES};
  }
  if (S_ISREG(entry->type)) entry->contents = copy_of(bytes_of_text(read_self(call, *entry)));
  entry->offset = 0;
  return *entry;
}

/// Opening a FIFO for reading takes until it has a writer. Meanwhile it counts as a reader.
Result await_writer(Call& call, int flags) {
  const Handle fifo = call.progress().opening;
  if (call.world().call({.op = Op::has_writer, .handle = fifo}).result != 0) {
    return install(call, WorldFile{fifo, S_IFIFO}, flags);
  }
  Wait wait = try_again_soon(call);
  wait.until.interests = {{fifo, POLLIN}};
  return wait;
}

/// `resolve` is as for openat2.
Result open(Call& call, Place place, int flags, mode_t mode, std::int64_t resolve = 0) {
  flags = (flags & O_PATH) != 0 ? flags & kKeptWithPath : flags | kLargeFile;
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  place.follow = (flags & O_NOFOLLOW) == 0;
  const int kept = flags & ~kOnlyForOpening;
  if (call.progress().opening != Handle::none) return await_writer(call, kept);
  call.files().unused(call.descriptor_limit());  // Refuse before anything is created.

  Answer answer =
      ask(call, place,
          {.op = Op::open, .args = {flags, creates ? mode : 0, call.files().umask(), resolve}});
  if (answer.own) return install(call, reopen(call, std::move(*answer.own), flags), kept);
  if (answer.reply.result == -EAGAIN && (flags & O_NONBLOCK) == 0) return try_again_soon(call);
  WorldFile file = file_from(answer.reply);
  if (S_ISREG(file.type)) heed_seals(call, file.handle);
  if (S_ISDIR(file.type) && !call.in_version_1() && is_proc(place)) file.listed_process = 0;
  if (S_ISFIFO(file.type) && (flags & (O_ACCMODE | O_NONBLOCK | O_PATH)) == O_RDONLY &&
      !call.in_version_1()) {
    call.open_files().hold(call.progress().opening = file.handle);
    return await_writer(call, kept);
  }
  return install(call, file, kept);
}

Result sys_openat2(Call& call) {
  constexpr std::uint64_t kKnown = RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS |
                                   RESOLVE_BENEATH | RESOLVE_IN_ROOT | RESOLVE_CACHED;
  constexpr std::uint64_t kScopes = RESOLVE_BENEATH | RESOLVE_IN_ROOT;
  if (call.arg(3) < sizeof(open_how)) return -EINVAL;
  if (call.arg(3) > kPageSize) return -E2BIG;
  const Bytes given = call.read(call.pointer(2), call.arg(3));
  if (std::any_of(given.begin() + sizeof(open_how), given.end(), std::identity{})) return -E2BIG;
  const auto how = load<open_how>(given);
  const auto flags = static_cast<int>(how.flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  if (how.flags > INT_MAX || (how.mode & ~(creates ? ALLPERMS : 0)) != 0 ||
      (how.resolve & ~kKnown) != 0 || (how.resolve & kScopes) == kScopes ||
      ((flags & O_PATH) != 0 && (flags & ~kKeptWithPath) != 0)) {
    return -EINVAL;
  }
  // The caller must be ready to try again without it.
  if ((how.resolve & RESOLVE_CACHED) != 0) return -EAGAIN;
  std::string path = call.path(call.pointer(1));
  if (path.starts_with('/') && (how.resolve & RESOLVE_BENEATH) != 0) return -EXDEV;
  if (path.starts_with('/') && (how.resolve & RESOLVE_IN_ROOT) != 0) path.insert(0, ".");
  return open(call, place_of(call, call.arg<int>(0), path, 0), flags, how.mode,
              static_cast<std::int64_t>(how.resolve));
}

Result sys_memfd_create(Call& call) {
  call.text(call.pointer(0), kLongestMemoryFileName + 1, EINVAL);
  const int flags = only(MFD_CLOEXEC | MFD_ALLOW_SEALING, call.arg<int>(1));
  call.files().unused(call.descriptor_limit());
  const WorldFile file = file_from(call.world().call({.op = Op::create_anonymous}));
  if ((flags & MFD_ALLOW_SEALING) != 0 && !call.in_version_1()) allow_sealing(call, file.handle);
  return install(call, file, O_RDWR | kLargeFile | ((flags & MFD_CLOEXEC) != 0 ? O_CLOEXEC : 0));
}

std::int64_t close(Call& call, int fd) {
  const Description& closing = call.files().at(fd);
  if (call.in_version_1() && (closing.inflow() || closing.outflow())) call.notify(closing.id);
  const std::int64_t result = close_descriptor(call.process(), fd);
  // An earlier write met a closed pipe, and natively it would have had this signal.
  if (result == -EPIPE) call.raise(SIGPIPE);
  return result;
}

Result sys_close_range(Call& call) {
  const auto first = call.arg<unsigned>(0);
  const auto last = call.arg<unsigned>(1);
  const int flags = only(CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC, call.arg<int>(2));
  if (first > last) return -EINVAL;
  if ((flags & CLOSE_RANGE_UNSHARE) != 0 && call.process().threads.all().size() > 1 &&
      !call.in_version_1()) {
    return call.unsupported("descriptors for one thread alone", EINVAL);
  }
  std::vector<int> chosen;
  for (const auto& [fd, descriptor] : call.files().descriptors()) {
    if (std::cmp_greater_equal(fd, first) && std::cmp_less_equal(fd, last)) chosen.push_back(fd);
  }
  for (const int fd : chosen) {
    if ((flags & CLOSE_RANGE_CLOEXEC) != 0) {
      call.files().descriptor(fd).close_on_exec = true;
    } else {
      close(call, fd);
    }
  }
  return 0;
}

Result sys_dup(Call& call) {
  Files& files = call.files();
  files.descriptor(call.arg<int>(0));
  return files.duplicate(files.unused(call.descriptor_limit()), call.arg<int>(0), false);
}

Result duplicate_onto(Call& call, bool close_on_exec) {
  const int original = call.arg<int>(0);
  const int fd = call.arg<int>(1);
  Files& files = call.files();
  files.descriptor(original);
  if (fd == original) return fd;
  if (fd < 0 || std::cmp_greater_equal(fd, call.descriptor_limit())) return -EBADF;
  if (files.descriptors().contains(fd)) close(call, fd);
  return files.duplicate(fd, original, close_on_exec);
}

Result sys_dup3(Call& call) {
  if (call.arg<int>(0) == call.arg<int>(1)) return -EINVAL;
  return duplicate_onto(call, only(O_CLOEXEC, call.arg<int>(2)) != 0);
}

constexpr auto kDescriptorCalls = std::to_array<SystemCall>({
    {SYS_open, [](Call& c) { return open(c, by_path(c, 0), c.arg<int>(1), c.arg<mode_t>(2)); }},
    {SYS_openat,
     [](Call& c) { return open(c, by_directory(c, 0), c.arg<int>(2), c.arg<mode_t>(3)); }},
    {SYS_creat,
     [](Call& c) {
       return open(c, by_path(c, 0), O_CREAT | O_WRONLY | O_TRUNC, c.arg<mode_t>(1));
     }},
    {SYS_openat2, since_version_2<sys_openat2>},
    {SYS_memfd_create, sys_memfd_create},
    {SYS_close, [](Call& c) -> Result { return close(c, c.arg<int>(0)); }},
    {SYS_close_range, sys_close_range},
    {SYS_dup, sys_dup},
    {SYS_dup2, [](Call& c) { return duplicate_onto(c, false); }},
    {SYS_dup3, sys_dup3},
});

}  // namespace

SystemCalls descriptor_calls() { return kDescriptorCalls; }

Handle open_for_exec(Call& call, int directory, const std::string& path, int flags) {
  const Place place = place_of(call, directory, path, flags);
  const int open_flags = O_RDONLY | O_NONBLOCK | (place.follow ? 0 : O_NOFOLLOW);
  const Answer answer = ask(call, place, {.op = Op::open, .args = {open_flags}});
  if (answer.own) throw Refusal{EACCES};
  return Handle{accepted(answer.reply.result)};
}

}  // namespace twinvm::process
