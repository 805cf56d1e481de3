#include <pty.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <random>
#include <thread>

#include "fixture.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

class Anticipation : public WorldTest {
 protected:
  /// Reads to the end with a leader that runs ahead, asks for wrong sizes, and is rolled back.
  std::string read_despite_rollbacks(Handle handle, std::uint64_t seed) {
    std::mt19937_64 random{seed};
    std::string confirmed;
    for (bool ended = false; !ended;) {
      std::vector<std::pair<Request, Reply>> ahead;
      for (auto count = random() % 5; count > 0; --count) {
        const Request request = reading(handle, static_cast<std::int64_t>(1 + random() % 300));
        ahead.emplace_back(request, early(request));
      }
      ahead.resize(random() % (ahead.size() + 1));
      if (random() % 8 == 0) early(reading(handle, static_cast<std::int64_t>(random())));
      for (const auto& [request, reply] : ahead) {
        world_.confirm(request);
        ended = reply.result == 0;
        confirmed += text(reply);
      }
      world_.retract();
    }
    return confirmed;
  }
};

TEST_F(Anticipation, ALeaderReadsBackWhatItHasPromisedOrElseWaits) {
  std::mt19937_64 random{seed()};
  std::string made(4000, '.');
  const Handle handle = open("file", O_RDWR | O_CREAT);
  ASSERT_EQ(agree(writing(handle, made)).result, 4000);
  const auto reading_at = [&](std::int64_t offset, std::int64_t size) {
    return Request{.op = Op::read_at, .handle = handle, .args = {size, offset}};
  };
  for (int round = 0; round < 200; ++round) {
    std::string promised = made;
    const bool confirmed = random() % 2 == 0;
    std::vector<Request> ahead;
    for (int i = 0; i < 5; ++i) {
      const auto offset = static_cast<std::int64_t>(random() % 3000);
      const std::string bytes(1 + random() % 1000, static_cast<char>('a' + random() % 26));
      promised.replace(offset, bytes.size(), bytes);
      early(ahead.emplace_back(Request{.op = Op::write_at,
                                       .handle = handle,
                                       .args = {offset},
                                       .data = copy_of(bytes_of_text(bytes))}));
      const auto from = static_cast<std::int64_t>(random() % 3000);
      ASSERT_EQ(text(early(ahead.emplace_back(reading_at(from, 1000)))),
                promised.substr(from, 1000));
    }
    ASSERT_EQ(scratch_.read("file"), made);
    for (std::size_t i = 0; confirmed && i < ahead.size(); ++i) world_.confirm(ahead[i]);
    world_.retract();
    if (confirmed) made = promised;
  }

  early({.op = Op::write_at, .handle = handle, .args = {4000}, .data = Bytes(10)});
  EXPECT_FALSE(world_.anticipate(reading_at(3990, 20))) << "the file is about to grow";
  early(writing(handle, "somewhere"));
  EXPECT_FALSE(world_.anticipate(reading_at(0, 20))) << "a write has no offset of its own";
}

TEST_F(Anticipation, NoByteOfAFileOrPipeIsLostOrRepeated) {
  const std::uint64_t chosen = seed();
  const std::string bytes = random_bytes(50'000, chosen);
  scratch_.write("input", bytes);
  EXPECT_EQ(read_despite_rollbacks(open("input", O_RDONLY), chosen), bytes);

  HostPipe pipe;
  write_all(pipe.writer.get(), bytes_of_text(bytes), "pipe");
  pipe.writer = {};
  EXPECT_EQ(read_despite_rollbacks(world_.adopt(std::move(pipe.reader)), chosen), bytes);
}

TEST_F(Anticipation, WhatWasPutBackCountsAsReadable) {
  HostPipe pipe;
  write_all(pipe.writer.get(), bytes_of_text("hello"), "pipe");
  const Handle handle = world_.adopt(std::move(pipe.reader));
  early(reading(handle, 100));
  EXPECT_FALSE(is_ready(handle, POLLIN));
  world_.retract();
  EXPECT_TRUE(is_ready(handle, POLLIN));
  EXPECT_EQ(load<int>(agree({.op = Op::inspect, .handle = handle, .args = {FIONREAD}}).data), 5);
  EXPECT_EQ(text(agree(reading(handle, 100))), "hello");
  EXPECT_EQ(agree(reading(handle, 100)).result, -EAGAIN);
}

TEST_F(Anticipation, PacketsAreKeptWholeAndApart) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends.data()), 0);
  const Fd peer{ends[1]};
  const Handle handle = world_.adopt(Fd{ends[0]});
  for (const char* packet : {"first", "second"})
    write_all(peer.get(), bytes_of_text(packet), "send");
  EXPECT_EQ(text(early(reading(handle, 2))), "fi");
  early(reading(handle, 100));
  world_.retract();
  EXPECT_EQ(text(agree(reading(handle, 100))), "first");
  EXPECT_EQ(text(agree(reading(handle, 100))), "second");
}

TEST_F(Anticipation, ATerminalsEndOfFileIsPutBack) {
  int master = -1;
  int slave = -1;
  ASSERT_EQ(::openpty(&master, &slave, nullptr, nullptr, nullptr), 0);
  const Fd keyboard{master};
  const Handle handle = world_.adopt(Fd{slave});
  write_all(master, bytes_of_text("line\n\x04"), "typing");
  for (const char* expected : {"line\n", ""}) {
    ASSERT_TRUE(world_.wait({.interests = {{handle, POLLIN}}}, Clock::now() + 30s));
    EXPECT_EQ(text(early(reading(handle, 100))), expected);
  }
  world_.retract();
  EXPECT_EQ(text(agree(reading(handle, 100))), "line\n");
  EXPECT_EQ(agree(reading(handle, 100)).result, 0);
  EXPECT_EQ(agree(reading(handle, 100)).result, -EAGAIN);
}

TEST_F(Anticipation, SeeksAndListingsAreTakenBack) {
  scratch_.write("file", "0123456789");
  const Handle file = open("file", O_RDONLY);
  const Request list{.op = Op::list, .handle = open(".", O_RDONLY), .args = {4096}};
  early({.op = Op::seek, .handle = file, .args = {7, SEEK_SET}});
  const Reply listing = early(list);
  world_.retract();
  EXPECT_EQ(text(agree(reading(file, 2))), "01");
  EXPECT_EQ(agree(list), listing);
  EXPECT_GT(listing.result, 0);
}

TEST_F(Anticipation, OpensAndClosesAreTakenBack) {
  scratch_.write("file", "text");
  const Handle kept = open("file", O_RDONLY);
  const Handle dropped{early(opening(scratch_ / "file", O_RDONLY)).result};
  early(closing(kept));
  EXPECT_EQ(early(reading(kept, 4)).result, -EBADF);
  world_.retract();
  EXPECT_EQ(agree(reading(dropped, 4)).result, -EBADF);
  EXPECT_EQ(text(agree(reading(kept, 4))), "text");
}

TEST_F(Anticipation, AnOpenThatCouldHaveAnEffectWaits) {
  const std::string file = scratch_.write("file", "text");
  ASSERT_EQ(::mkfifo((scratch_ / "fifo").c_str(), DEFFILEMODE), 0);
  for (const int flags : {O_WRONLY, O_RDWR, O_TRUNC, O_CREAT}) {
    EXPECT_FALSE(world_.anticipate(opening(file, flags))) << flags;
  }
  EXPECT_FALSE(world_.anticipate(opening(scratch_ / "fifo", O_RDONLY)));
  EXPECT_FALSE(world_.anticipate(opening("/dev/zero", O_RDONLY)));
}

TEST_F(Anticipation, ALockedFileIsNotOpenedEarly) {
  const struct flock whole { .l_type = F_WRLCK };
  const Request lock{.op = Op::lock_range,
                     .handle = open("file", O_RDWR | O_CREAT),
                     .args = {F_SETLK},
                     .data = copy_of(bytes_of(whole))};
  ASSERT_EQ(agree(lock).result, 0);
  EXPECT_FALSE(world_.anticipate(opening(scratch_ / "file", O_RDONLY)));
}

TEST_F(Anticipation, EventsArePutBackInOrder) {
  world_.post({.value = SIGUSR1});
  early({.op = Op::take_events});
  EXPECT_FALSE(world_.has_events());
  world_.post({.value = SIGUSR2});
  world_.retract();
  const auto events = load_all<OutsideEvent>(agree({.op = Op::take_events}).data);
  ASSERT_EQ(events.size(), 2);
  EXPECT_EQ(events[0].value, SIGUSR1);
  EXPECT_EQ(events[1].value, SIGUSR2);
}

TEST_F(Anticipation, ALeaderGoneWildChangesNothing) {
  const std::string path = scratch_.write("file", "precious");
  const Handle file = open("file", O_RDWR);
  ASSERT_EQ(agree(writing(file, "p")).result, 1);
  const std::array handles{file, open(".", O_RDONLY), Handle::none, Handle{999}};
  const std::array<std::string, 4> paths{"", path, scratch_ / "new", std::string(5000, 'x')};

  std::mt19937_64 random{seed()};
  const auto number = [&] { return static_cast<std::int64_t>(random() >> random() % 64); };
  for (int i = 0; i < 2000; ++i) {
    world_.anticipate({.op = static_cast<Op>(random() % (static_cast<int>(Op::link) + 2)),
                       .handle = handles.at(random() % handles.size()),
                       .args = {number(), number(), number(), number()},
                       .path = paths.at(random() % paths.size()),
                       .data = Bytes(random() % 12, 'x'),
                       .name = scratch_ / "other"});
    if (random() % 10 == 0) world_.retract();
  }
  world_.retract();
  EXPECT_EQ(text(agree(reading(file, 100))), "recious");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator{scratch_.path()}, {}), 1);
}

using Waiting = WorldTest;

TEST_F(Waiting, EndsForTheReasonThatItGives) {
  EXPECT_TRUE(world_.wait({.deadline = Clock::now() + 1ms}, kNever));
  EXPECT_FALSE(world_.wait({}, Clock::now() + 1ms));
  world_.interrupt_wait();
  EXPECT_FALSE(world_.wait({}, kNever));
  const std::jthread poster{[&] { world_.post({.value = SIGINT}); }};
  EXPECT_TRUE(world_.wait({}, kNever));
}

}  // namespace
}  // namespace twinvm::test
