#include "fixture.h"

namespace twinvm::test {
namespace {

namespace fs = std::filesystem;

using Paths = WorldTest;

TEST_F(Paths, EveryWayToTheMonitorsProcLeadsToThePlatform) {
  fs::create_symlink("/proc/self/fd", scratch_ / "link");
  const std::string own = fmt::format("/proc/{}", ::getpid());
  for (const bool overlay : {false, true}) {
    HostWorld world{{.overlay = overlay}};
    const Handle proc{world.call(opening("/proc", O_RDONLY)).result};
    const Handle inside = world.adopt(open_file(own + "/fd", O_RDONLY));
    const auto rest_of = [&](Handle start, const std::string& path) {
      const Reply reply = world.call({.op = Op::open, .handle = start, .path = path});
      return reply.result == kLeadsToSelf ? text(reply) : "(elsewhere)";
    };
    for (const std::string& path : {std::string{"/proc/self/fd/0"}, scratch_ / "link/0",
                                    std::string{"//proc/sys/.././self//fd/0"}}) {
      EXPECT_EQ(rest_of(Handle::none, path), "fd/0") << path;
    }
    EXPECT_EQ(rest_of(proc, "self/status"), "status");
    EXPECT_EQ(rest_of(proc, "thread-self/fd/0"), "/fd/0");
    EXPECT_EQ(rest_of(Handle::none, own + "/fd/0"), fmt::format("../{}/fd/0", ::getpid()));
    EXPECT_EQ(rest_of(inside, "../status"), fmt::format("../{}/fd/../status", ::getpid()));
    EXPECT_GE(world.call(opening("/proc/mounts", O_RDONLY)).result, 0);
  }
}

TEST_F(Paths, AreWalkedAsTheKernelWalksThem) {
  scratch_.write("file", "");
  fs::create_directories(scratch_ / "dir/sub");
  fs::create_symlink("dir/sub", scratch_ / "deep");
  fs::create_symlink("file", scratch_ / "to_file");
  fs::create_symlink("file/", scratch_ / "slashed");
  fs::create_symlink("nowhere", scratch_ / "dangling");
  fs::create_symlink("ring", scratch_ / "ring");
  const std::array names{"file",     "dir",  "deep", "to_file", "slashed", "missing",
                         "dangling", "ring", "sub",  ".",       "..",      ""};
  const auto on_host = [](const std::string& path, int flags) -> std::int64_t {
    struct stat status {};
    if (::fstatat(AT_FDCWD, path.c_str(), &status, flags) < 0) return -errno;
    return static_cast<std::int64_t>(status.st_ino);
  };
  const auto in_world = [&](const std::string& path, int flags) {
    const Reply reply = world_.call({.op = Op::stat, .args = {flags}, .path = path});
    if (reply.result < 0) return reply.result;
    return static_cast<std::int64_t>(load<struct stat>(reply.data).st_ino);
  };
  for (const char* first : names) {
    for (const char* second : names) {
      for (const char* ending : {"", "/", "/.", "/../file"}) {
        const std::string path =
            fmt::format("{}/{}/{}{}", scratch_.path().native(), first, second, ending);
        for (const int flags : {0, AT_SYMLINK_NOFOLLOW}) {
          EXPECT_EQ(in_world(path, flags), on_host(path, flags)) << path << ' ' << flags;
        }
      }
    }
  }
}

TEST_F(Paths, AFifoWithoutAReaderIsTriedAgain) {
  ASSERT_EQ(::mkfifo((scratch_ / "fifo").c_str(), DEFFILEMODE), 0);
  EXPECT_EQ(world_.call(opening(scratch_ / "fifo", O_WRONLY)).result, -EAGAIN);
  EXPECT_EQ(world_.call(opening(scratch_ / "fifo", O_WRONLY | O_NONBLOCK)).result, -ENXIO);
  EXPECT_EQ(world_.call(reading(open("fifo", O_RDONLY), 1)).result, -EAGAIN);
}

}  // namespace
}  // namespace twinvm::test
