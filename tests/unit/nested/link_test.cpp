#include "backends/nested/link.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <csignal>

#include "base/child.h"
#include "base/error.h"
#include "support/loopback.h"
#include "support/seed.h"

namespace twinvm::nested {
namespace {

/// Two links back to back.
class Links : public testing::Test {
 protected:
  Links() { std::signal(SIGPIPE, SIG_IGN); }

  /// Opens a channel both ways, and returns the sockets at its far ends.
  std::pair<Fd, Fd> join(ChannelId id, int type) {
    auto [left_user, left] = socket_pair(type | SOCK_NONBLOCK);
    auto [right_user, right] = socket_pair(type | SOCK_NONBLOCK);
    left_.open(id, Endpoint::both_ways(std::move(left), type == SOCK_SEQPACKET));
    right_.open(id, Endpoint::both_ways(std::move(right), type == SOCK_SEQPACKET));
    return {std::move(left_user), std::move(right_user)};
  }

  void settle() {
    for (int turn = 0; turn < 50; ++turn) {
      Poller poller;
      right_.report_reading();
      left_.watch(poller);
      right_.watch(poller);
      poller.wait_until(Clock::now());
    }
  }

  std::pair<Fd, Fd> wire_ = socket_pair(SOCK_STREAM);
  std::vector<Message> received_;
  Link left_{std::move(wire_.first), [](const Message&) {}};
  Link right_{std::move(wire_.second), [this](const Message& got) { received_.push_back(got); }};
};

TEST_F(Links, CarryMessages) {
  left_.send(Signal{SIGTERM, true});
  settle();
  ASSERT_EQ(received_.size(), 1);
  EXPECT_EQ(std::get<Signal>(received_[0]).number, SIGTERM);
}

TEST_F(Links, InputOnLoanIsUsedUpOnlyAsFarAsItIsRead) {
  Pipe pipe;
  auto sockets = socket_pair(SOCK_STREAM);
  ChannelId id = 0;
  for (const auto& [from, to] :
       {std::tie(pipe.reader, pipe.writer), std::tie(sockets.first, sockets.second)}) {
    Pipe inside;
    left_.open(++id, {.source = duplicate(from.get()), .on_loan = true});
    right_.open(id, {.sink = std::move(inside.writer), .on_loan = true});
    write_all(to.get(), bytes_of_text("first"), "input");
    settle();
    write_all(to.get(), bytes_of_text("and the rest"), "input");
    EXPECT_EQ(test::receive(inside.reader), "first");
    settle();
    std::array<char, 4> some{};
    EXPECT_EQ(::read(inside.reader.get(), some.data(), some.size()), some.size());
    inside.reader = {};
    settle();
    EXPECT_EQ(test::receive(from, 0s), "the rest");
  }
}

TEST_F(Links, InputThatAnotherProcessHasTakenMeanwhileIsAnError) {
  Pipe outside;
  Pipe inside;
  left_.open(1, {.source = duplicate(outside.reader.get()), .on_loan = true});
  right_.open(1, {.sink = std::move(inside.writer), .on_loan = true});
  write_all(outside.writer.get(), bytes_of_text("once"), "input");
  settle();
  EXPECT_EQ(test::receive(outside.reader), test::receive(inside.reader));
  EXPECT_THROW(settle(), Error);
}

TEST_F(Links, AStalledChannelIsBoundedHoldsUpNoOtherAndLosesNothing) {
  const auto stalled = join(1, SOCK_STREAM);
  const auto other = join(2, SOCK_STREAM);
  const std::string data = test::random_bytes(4 * kMiB, test::seed());
  std::string_view unsent = data;
  const auto push = [&] {
    const ssize_t count = ::write(stalled.first.get(), unsent.data(), unsent.size());
    if (count > 0) unsent.remove_prefix(count);
    settle();
  };
  for (int i = 0; i < 50; ++i) push();
  EXPECT_GT(unsent.size(), 2 * kMiB);

  write_all(other.first.get(), bytes_of_text("through"), "other");
  settle();
  EXPECT_EQ(test::receive(other.second, 0s), "through");

  std::string arrived;
  for (int i = 0; i < 1000 && arrived.size() < data.size(); ++i) {
    push();
    arrived += test::receive(stalled.second, 0s);
  }
  EXPECT_TRUE(arrived == data);
}

TEST_F(Links, KeepDatagramsApart) {
  const auto ends = join(1, SOCK_SEQPACKET);
  for (const std::string_view text : {"one", "", "three"}) {
    ::send(ends.first.get(), text.data(), text.size(), 0);
  }
  settle();
  EXPECT_EQ(test::receive(ends.second, 0s), "one");
  EXPECT_EQ(test::receive(ends.second, 0s), "three");
}

TEST_F(Links, EachDirectionEndsByItself) {
  auto ends = join(kFirstConnection, SOCK_STREAM);
  ::shutdown(ends.first.get(), SHUT_WR);
  write_all(ends.second.get(), bytes_of_text("reply"), "right");
  settle();
  char byte = 0;
  EXPECT_EQ(::read(ends.second.get(), &byte, 1), 0);
  EXPECT_EQ(test::receive(ends.first, 0s), "reply");

  EXPECT_EQ(left_.prune(kFirstConnection), 1);
  ends.second = {};
  settle();
  EXPECT_EQ(left_.prune(kFirstConnection) + right_.prune(kFirstConnection), 0);
}

TEST_F(Links, AReaderThatLeavesBreaksTheWritersPipe) {
  Pipe in;
  Pipe out;
  left_.open(1, {.source = std::move(in.reader)});
  right_.open(1, {.sink = std::move(out.writer)});
  out.reader = {};
  settle();
  EXPECT_EQ(::write(in.writer.get(), "x", 1), -1);
  EXPECT_EQ(errno, EPIPE);
  EXPECT_EQ(right_.channels().at(1).loss(), 0);
}

TEST_F(Links, RememberOutputThatWasLost) {
  Pipe in;
  left_.open(1, {.source = std::move(in.reader)});
  right_.open(1, {.sink = open_file("/dev/full", O_WRONLY)});
  write_all(in.writer.get(), bytes_of_text("x"), "in");
  settle();
  EXPECT_EQ(right_.channels().at(1).loss(), ENOSPC);
}

}  // namespace
}  // namespace twinvm::nested
