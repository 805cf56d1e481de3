#include "engine/lockstep/log.h"

#include <gtest/gtest.h>

#include <thread>

namespace twinvm {
namespace {

Record answered_call(std::int64_t result, std::size_t size = 0) {
  Record::Call call;
  call.set_reply({result, Bytes(size)});
  return {std::move(call)};
}

std::int64_t result_of(const Record& record) {
  return std::get<Record::Call>(record.body).verified_reply().result;
}

TEST(Log, ARollbackKeepsOnlyWhatWasConfirmed) {
  Log log{false};
  for (int i = 0; i < 5; ++i) log.publish(answered_call(i));
  for (int i = 0; i < 3; ++i) log.match();
  Script script;
  log.rewind(1, script);
  ASSERT_EQ(script.size(), 2);
  EXPECT_EQ(result_of(script[0]), 1);
  EXPECT_EQ(log.peek(Instant{}), nullptr);

  // A second rollback, before the follower has matched anything again, loses none of it.
  log.publish(std::move(script.front()));
  script.pop_front();
  log.rewind(1, script);
  ASSERT_EQ(script.size(), 2);
  EXPECT_EQ(result_of(script[0]), 1);
  EXPECT_EQ(result_of(script[1]), 2);
}

TEST(Log, ADamagedReplyIsNeverGivenOut) {
  Record record = answered_call(1, 100);
  std::get<Record::Call>(record.body).reply->data[50] ^= 1;
  EXPECT_THROW(result_of(record), Divergence);
}

TEST(Log, HoldsBackALeaderThatIsTooFarAheadUntilItIsHalted) {
  Log log{true};
  log.publish(answered_call(0, Log::kMostUnmatchedBytes));
  const std::jthread follower{[&] {
    std::this_thread::sleep_for(2ms);
    log.halt();
  }};
  EXPECT_THROW(log.await_room(), Log::Halted);
}

TEST(Log, BoundsItsHistory) {
  Log log{false};
  for (int i = 0; i < 3; ++i) {
    log.publish(answered_call(i, Log::kMostHistoryBytes / 2));
    log.match();
  }
  EXPECT_EQ(log.history_horizon(), 2);
}

}  // namespace
}  // namespace twinvm
