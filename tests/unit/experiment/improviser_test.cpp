#include "tools/experiment/improviser.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include "support/seed.h"
#include "world/file.h"

namespace twinvm::experiment {
namespace {

constexpr Handle kInput{3};

Bytes text(std::string_view words) { return copy_of(bytes_of_text(words)); }

/// A golden run that opens "in", reads all six bytes of it, and looks at the clock.
class ImproviserTest : public testing::Test {
 protected:
  static std::deque<Record> golden_run() {
    std::deque<Record> records;
    const auto add = [&](Request request, Reply reply) {
      records.push_back({Record::Call{std::move(request), std::move(reply)}});
    };
    add({.op = Op::open, .path = "in"}, {3});
    add({.op = Op::read, .handle = kInput, .args = {4}}, world::reply_with(text("abcd")));
    add({.op = Op::read, .handle = kInput, .args = {4}}, world::reply_with(text("ef")));
    add({.op = Op::clock, .args = {CLOCK_MONOTONIC}}, {1000});
    return records;
  }

  Reply ask(const Request& request) {
    Reply reply = improviser_.answer(request);
    improviser_.observe(request, reply);
    return reply;
  }

  Handle open(const std::string& path, int flags) {
    return Handle{ask({.op = Op::open, .args = {flags}, .path = path}).result};
  }

  std::string read(Handle handle, std::int64_t size) {
    return std::string{text_of(ask({.op = Op::read, .handle = handle, .args = {size}}).data)};
  }

  const std::deque<Record> records_ = golden_run();
  const Knowledge knowledge_{records_};
  Improviser improviser_{records_, knowledge_, 2, false};
};

TEST_F(ImproviserTest, ServesReadsOfOtherSizesFromWhereTheGuestIs) {
  EXPECT_EQ(read(kInput, 1), "e");
  EXPECT_EQ(read(kInput, 100), "f");
  EXPECT_EQ(read(kInput, 100), "");
  EXPECT_EQ(read(open("./in", O_RDONLY), 5), "abcde");
}

TEST_F(ImproviserTest, KnowsNoOtherFileButThoseThatTheGuestMakes) {
  EXPECT_EQ(open("other", O_RDONLY), Handle{-ENOENT});
  ask({.op = Op::write, .handle = open("other", O_WRONLY | O_CREAT), .data = text("new")});
  ask({.op = Op::rename, .path = "other", .name = "last"});
  EXPECT_EQ(read(open("last", O_RDONLY), 10), "new");
  EXPECT_EQ(improviser_.files().output(0), (Output{0, {{"./last", {{0, text("new")}}}}}));
}

TEST_F(ImproviserTest, ATruncatedFileLosesItsOldContents) {
  const Handle handle = open("in", O_RDWR);
  ask({.op = Op::truncate, .handle = handle, .args = {2}});
  ask({.op = Op::write_at, .handle = handle, .args = {3}, .data = text("X")});
  EXPECT_EQ(read(handle, 10), std::string("ab\0X", 4));
}

TEST_F(ImproviserTest, TimeGoesOnAfterTheRecordedReadings) {
  const Request clock{.op = Op::clock, .args = {CLOCK_MONOTONIC}};
  EXPECT_EQ(ask(clock).result, 1000);
  EXPECT_GT(ask(clock).result, 1000);
  improviser_.wait_until(Instant{5s});
  EXPECT_GE(Duration{ask(clock).result}, 5s);
}

TEST(Pieces, AreTheSameHoweverTheyWereWritten) {
  constexpr std::size_t kSize = 200;
  std::mt19937_64 random{test::seed()};
  for (int round = 0; round < 200; ++round) {
    Pieces pieces;
    Bytes plain(kSize);
    for (std::uint8_t write = 1; write < 12; ++write) {
      const std::size_t offset = random() % (kSize - 30);
      const Bytes bytes(random() % 30, write);
      put(pieces, offset, bytes);
      std::ranges::copy(bytes, &plain[offset]);
    }
    Pieces bytewise;
    for (std::size_t at = 0; at < kSize; ++at) {
      if (plain[at] != 0) put(bytewise, at, bytes_of(plain[at]));
    }
    ASSERT_EQ(pieces, bytewise);
    Bytes again(kSize);
    get(pieces, 0, again);
    ASSERT_EQ(again, plain);
  }
}

}  // namespace
}  // namespace twinvm::experiment
