#include "base/confinement.h"

#include <gtest/gtest.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "world/ioctls.h"

namespace twinvm {
namespace {

/// Exits with the number of the first thing that is not as it should be, or 0.
[[noreturn]] void try_calls_confined() {
  confine();
  bool ran = false;
  std::thread{[&] { ran = true; }}.join();
  const auto refused = [](long result) { return result < 0 && errno == EPERM; };
  const auto reaches_kernel = [](unsigned request) {
    return ::ioctl(-1, request) < 0 && errno == EBADF;
  };
  const std::array holds{ran,
                         refused(::execl("/bin/false", "false", nullptr)),
                         refused(::fork()),
                         refused(::kill(::getpid(), 0)),
                         refused(::socket(AF_NETLINK, SOCK_RAW, 0)),
                         refused(::ioctl(-1, TIOCSTI, "")),
                         reaches_kernel(world::kGetTermios2),
                         reaches_kernel(world::kSetTermios2),
                         reaches_kernel(world::kDrainAndSetTermios2),
                         reaches_kernel(world::kFlushAndSetTermios2)};
  const auto* failed = std::ranges::find(holds, false);
  ::_exit(failed == holds.end() ? 0 : static_cast<int>(failed - holds.begin()) + 10);
}

TEST(Confinement, LeavesThreadsAndRefusesProgramsProcessesAndOddDevices) {
  EXPECT_EXIT(try_calls_confined(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace twinvm
