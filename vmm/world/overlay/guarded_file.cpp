#include "world/overlay/guarded_file.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sys/sysmacros.h>

#include "world/host_file.h"
#include "world/ioctls.h"
#include "world/operations.h"
#include "world/stream.h"

namespace twinvm::world {
namespace {

constexpr unsigned kFullMinor = 7;

Found guarded(const Found& host) {
  return host.file ? Found{std::make_shared<GuardedFile>(host.file)} : host;
}

bool sets_terminal_modes(std::int64_t ioctl) {
  return ioctl == TCSETS || ioctl == TCSETSW || ioctl == TCSETSF || ioctl == TCSBRK ||
         ioctl == kSetTermios2 || ioctl == kDrainAndSetTermios2 || ioctl == kFlushAndSetTermios2;
}

bool lets_through(const Request& request) {
  switch (request.op) {
    case Op::read:
    case Op::seek:
    case Op::write:
    case Op::write_at:
    case Op::merge:
    case Op::sync:
    case Op::close: return true;
    case Op::control: return sets_terminal_modes(request.args[0]);
    default: return traits_of(request.op).nature == Nature::query;
  }
}

}  // namespace

Reply GuardedFile::perform(const Request& request) {
  return lets_through(request) ? host_->perform(request) : Reply{-EROFS};
}

Found GuardedFile::open(int flags, mode_t /*mode*/, mode_t /*umask*/) {
  if ((flags & O_PATH) != 0) return guarded(host_->open(O_PATH, 0, 0));
  if ((flags & O_ACCMODE) == O_RDONLY) return guarded(host_->open(O_RDONLY, 0, 0));
  // This is /dev/stdout: it gets the output, but is not truncated.
  const bool is_output = (::fcntl(descriptor(), F_GETFL) & O_ACCMODE) != O_RDONLY;
  return is_output ? guarded({host_}) : Found{.error = EROFS};
}

bool is_safe_device(const struct stat& status) {
  return is_harmless_device(status) ||
         (S_ISCHR(status.st_mode) && (status.st_rdev == makedev(MEM_MAJOR, kFullMinor) ||
                                      status.st_rdev == makedev(TTYAUX_MAJOR, 0)));
}

Found open_special(const Node& node, int flags) {
  const int access = flags & O_ACCMODE;
  const bool is_input = S_ISFIFO(node.status.st_mode) && access == O_RDONLY;
  if (node.origin.empty() || !(is_input || is_safe_device(node.status))) return {.error = EROFS};
  return guarded(open_on_host(AT_FDCWD, node.origin, access | O_NOFOLLOW));
}

}  // namespace twinvm::world
