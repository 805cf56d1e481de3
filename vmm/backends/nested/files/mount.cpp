#include "backends/nested/files/mount.h"

#include <fcntl.h>
#include <sys/mount.h>

#include <cerrno>
#include <thread>

#include "backends/nested/files/message.h"
#include "backends/nested/protocol.h"
#include "base/error.h"

namespace twinvm::nested::files {
namespace {

namespace fs = std::filesystem;

/// Any folder of the present root will do, and every host has this one.
constexpr const char* kNewRoot = "/tmp";

[[noreturn]] void give_up() {
  say("the connection to the host's files is lost");
  ::_exit(status::kFailure);
}

[[noreturn]] void relay_requests(const Fd& fuse, const Fd& port) {
  Bytes message(kLargestMessage);
  for (;;) {
    const ssize_t size = ::read(fuse.get(), message.data(), message.size());
    if (size < 0 && errno != EINTR && errno != ENOENT) give_up();
    if (size > 0) write_all(port.get(), ByteView{message}.first(size), "the file port");
  }
}

[[noreturn]] void relay_replies(const Fd& fuse, const Fd& port) {
  Bytes message(kLargestMessage);
  while (const std::size_t size = read_message(port.get(), message)) {
    // The reply to a request that was abandoned is refused, and that is all right.
    [[maybe_unused]] const ssize_t written = ::write(fuse.get(), message.data(), size);
  }
  give_up();
}

void bind(const fs::path& from, const fs::path& to) {
  checked(::mount(from.c_str(), to.c_str(), nullptr, MS_BIND | MS_REC, nullptr), to.native());
}

}  // namespace

void enter_served_root(Fd port) {
  Fd fuse = open_file("/dev/fuse", O_RDWR);
  const std::string options =
      fmt::format("fd={},rootmode=40000,user_id=0,group_id=0,allow_other", fuse.get());
  checked(::mount("twinvm", kNewRoot, "fuse", MS_NODEV | MS_NOSUID, options.c_str()), "mount");
  std::thread{relay_requests, duplicate(fuse.get()), duplicate(port.get())}.detach();
  std::thread{relay_replies, std::move(fuse), std::move(port)}.detach();

  const fs::path root = kNewRoot;
  if (fs::is_directory(root / "dev/shm")) bind(root / "dev/shm", "/dev/shm");
  bind(kHandoverFolder, kHandoverFolder);
  for (const char* own : {"dev", "proc", "sys"}) bind(fs::path{"/"} / own, root / own);
  // Output to a device that only the real host has must not become a file here, and vanish.
  checked(
      ::mount(nullptr, (root / "dev").c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr),
      "/dev");
  // What packages install does not change under a running command. It stays on the present root,
  // which is 9p with everything cached, and several times as fast.
  for (const char* name : {"usr/bin", "usr/sbin", "usr/lib", "usr/lib64", "usr/share"}) {
    const fs::path folder = fs::path{"/"} / name;
    if (fs::is_directory(fs::symlink_status(folder))) bind(folder, root / name);
  }
  checked(::chroot(kNewRoot), "chroot");
  fs::current_path("/");
}

}  // namespace twinvm::nested::files
