#include "base/syncing.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/fd.h"

namespace twinvm {
namespace {

int sync_served_root() {
  struct statfs root {};
  if (::statfs("/", &root) < 0 || root.f_type != FUSE_SUPER_MAGIC) return 0;
  return ::fsync(Fd{::open("/", O_RDONLY | O_CLOEXEC)}.get());
}

}  // namespace

void sync_everything() {
  ::sync();
  sync_served_root();
}

int sync_file_system(int fd) { return ::syncfs(fd) < 0 ? -1 : sync_served_root(); }

}  // namespace twinvm
