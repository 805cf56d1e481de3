#include <sys/resource.h>
#include <sys/socket.h>

#include <future>
#include <random>

#include "fixture.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

std::string drain(const Fd& reader) {
  return std::string{text_of(read_file(fmt::format("/proc/self/fd/{}", reader.get())))};
}

class Output : public WorldTest {
 protected:
  /// A pipe that has had its first write, "!".
  Handle proven_pipe() {
    const Handle handle = world_.adopt(Fd{::fcntl(pipe_.writer.get(), F_DUPFD_CLOEXEC, 0)});
    agree(writing(handle, "!"));
    return handle;
  }

  /// Writes until the World will take no more, and returns how much it took.
  std::size_t clog(Handle handle) {
    const Request request = writing(handle, std::string(64 * kKiB, 'x'));
    std::size_t taken = 0;
    while (agree(request).result > 0) taken += request.data.size();
    return taken;
  }

  int status_of_finish(int exit_status) {
    try {
      world_.finish(exit_status);
      return exit_status;
    } catch (const Error& error) {
      return error.exit_status();
    }
  }

  HostPipe pipe_;
};

TEST_F(Output, APromisedWriteIsMadeOnConfirmationOnly) {
  const Handle file = open("file", O_WRONLY | O_CREAT);
  EXPECT_FALSE(world_.anticipate(writing(file, "a")));
  world_.call(writing(file, "a"));
  early(writing(file, "b"));
  early(writing(file, "wrong"));
  EXPECT_EQ(scratch_.read("file"), "a");
  world_.confirm(writing(file, "b"));
  world_.retract();
  agree(writing(file, "c"));
  EXPECT_EQ(scratch_.read("file"), "abc");
}

TEST_F(Output, OnlyAQueryThatCouldSeeAPromiseWaits) {
  const Handle file = open("file", O_RDWR | O_CREAT);
  const Handle reader = open("file", O_RDONLY);
  agree(writing(file, "a"));
  early(writing(file, "b"));
  EXPECT_FALSE(world_.anticipate(reading(reader, 2)));
  EXPECT_FALSE(world_.anticipate({.op = Op::seek, .handle = file, .args = {0, SEEK_CUR}}));
  EXPECT_FALSE(world_.anticipate({.op = Op::stat, .handle = reader}));
  EXPECT_FALSE(world_.anticipate({.op = Op::stat, .path = scratch_ / "file"}));
  EXPECT_FALSE(world_.anticipate(closing(file)));
  EXPECT_TRUE(world_.anticipate({.op = Op::stat, .path = scratch_.write("other", "")}));
}

TEST_F(Output, BytesThatDifferFromThePromiseAreNotReleased) {
  const Handle file = open("file", O_WRONLY | O_CREAT);
  agree(writing(file, "a"));
  early(writing(file, "b"));
  EXPECT_THROW(world_.confirm(writing(file, "c")), Error);
  EXPECT_EQ(scratch_.read("file"), "a");
}

TEST_F(Output, TwoHandlesToASlowPipeKeepTheirOrder) {
  const std::array handles{proven_pipe(), proven_pipe()};
  pipe_.writer = {};
  std::mt19937_64 random{seed()};
  std::string expected = "!!";
  for (int i = 0; i < 200; ++i) {
    const std::string bytes = random_bytes(1 + random() % 20'000, random());
    const Request request = writing(handles.at(random() % 2), bytes);
    early(request);
    if (random() % 3 == 0) {
      world_.retract();
    } else {
      world_.confirm(request);
      expected += bytes;
    }
  }
  for (const Handle handle : handles) EXPECT_EQ(agree(closing(handle)).result, 0);
  EXPECT_TRUE(drain(pipe_.reader) == expected);
  EXPECT_EQ(status_of_finish(0), 0);
}

TEST_F(Output, TheQueueIsBounded) {
  const Handle handle = proven_pipe();
  EXPECT_EQ(::fcntl(pipe_.writer.get(), F_GETFL) & O_NONBLOCK, 0);
  pipe_.writer = {};
  const std::size_t taken = clog(handle);
  EXPECT_LT(taken, world::Output::kCapacity + 256 * kKiB);
  EXPECT_FALSE(is_ready(handle, POLLOUT));

  auto reader = std::async(std::launch::async, [&] { return drain(pipe_.reader); });
  EXPECT_TRUE(world_.wait({.interests = {{handle, POLLOUT}}}, kNever));
  agree(closing(handle));
  EXPECT_EQ(reader.get().size(), 1 + taken);
}

TEST_F(Output, AnEffectComesAfterEarlierOutputUnlessASignalCame) {
  clog(proven_pipe());
  auto effect = std::async(std::launch::async, [&] { open("done", O_WRONLY | O_CREAT); });
  world_.post({.value = SIGWINCH});
  EXPECT_EQ(effect.wait_for(300ms), std::future_status::timeout);
  EXPECT_FALSE(std::filesystem::exists(scratch_ / "done"));
  world_.post({.value = SIGTERM});
  effect.get();
  agree({.op = Op::take_events});
  EXPECT_EQ(status_of_finish(status::kSignalBase + SIGTERM), status::kSignalBase + SIGTERM);
}

TEST_F(Output, ASignalEndsTheWaitForTheLastOutput) {
  clog(proven_pipe());
  auto finishing = std::async(std::launch::async, [&] { return status_of_finish(0); });
  world_.post({.value = SIGINT});
  EXPECT_EQ(finishing.get(), status::kSignalBase + SIGINT);
}

TEST_F(Output, TheFirstWriteHasItsExactError) {
  pipe_.reader = {};
  EXPECT_EQ(agree(writing(world_.adopt(std::move(pipe_.writer)), "x")).result, -EPIPE);
  const Handle full{world_.call(opening("/dev/full", O_WRONLY)).result};
  for (int i = 0; i < 2; ++i) EXPECT_EQ(agree(writing(full, "x")).result, -ENOSPC);
  EXPECT_EQ(status_of_finish(0), 0);
}

TEST_F(Output, ALossMustBeToldByAWriteOrItEndsTheRun) {
  const Handle handle = proven_pipe();
  pipe_.reader = {};
  EXPECT_EQ(agree(writing(handle, "lost")).result, 4);
  EXPECT_EQ(status_of_finish(0), status::kSignalBase + SIGPIPE);
  EXPECT_EQ(status_of_finish(3), 3);
  EXPECT_EQ(agree(writing(handle, "next")).result, -EPIPE);
  EXPECT_EQ(status_of_finish(0), 0);
}

TEST_F(Output, ALostWriteToAFileEndsTheRunAtOnce) {
  const Handle file = open("file", O_WRONLY | O_CREAT);
  agree(writing(file, "ab"));
  early(writing(file, "cdef"));

  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{4, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THROW(world_.confirm(writing(file, "cdef")), Error);
  ::setrlimit(RLIMIT_FSIZE, &usual);
  static_cast<void>(std::signal(SIGXFSZ, handler));
  EXPECT_EQ(scratch_.read("file"), "abcd");
}

TEST_F(Output, PacketsAreDroppedRatherThanQueued) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends.data()), 0);
  const Fd deaf{ends[1]};
  const Request packet = writing(world_.adopt(Fd{ends[0]}), std::string(1500, 'x'));
  for (int i = 0; i < 8000; ++i) ASSERT_EQ(agree(packet).result, 1500);
  EXPECT_EQ(status_of_finish(0), 0);
}

}  // namespace
}  // namespace twinvm::test
