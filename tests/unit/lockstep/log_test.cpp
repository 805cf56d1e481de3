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

class RunningLog : public testing::Test {
 protected:
  RunningLog() { phases_.move(Phase::running); }

  Phases phases_;
  Log log_{phases_, true};
};

TEST_F(RunningLog, ARollbackKeepsOnlyWhatWasConfirmed) {
  for (int i = 0; i < 5; ++i) log_.publish(answered_call(i));
  for (int i = 0; i < 3; ++i) log_.match();
  Script script;
  log_.rewind(1, script);
  ASSERT_EQ(script.size(), 2);
  EXPECT_EQ(result_of(script[0]), 1);
  EXPECT_EQ(log_.peek(Role::follower, 1, Instant{}), nullptr);

  // A second rollback, before the follower has matched anything again, loses none of it.
  log_.publish(std::move(script.front()));
  script.pop_front();
  log_.rewind(1, script);
  ASSERT_EQ(script.size(), 2);
  EXPECT_EQ(result_of(script[0]), 1);
  EXPECT_EQ(result_of(script[1]), 2);
}

TEST(Log, ADamagedReplyIsNeverGivenOut) {
  Record record = answered_call(1, 100);
  std::get<Record::Call>(record.body).reply->data[50] ^= 1;
  EXPECT_THROW(result_of(record), Divergence);
}

TEST_F(RunningLog, HoldsBackALeaderThatIsTooFarAheadUntilItIsHalted) {
  log_.publish(answered_call(0, Log::kMostUnmatchedBytes));
  const std::jthread follower{[&] {
    std::this_thread::sleep_for(2ms);
    phases_.move(Phase::halted);
    log_.interrupt();
  }};
  EXPECT_THROW(log_.await_room(), Phases::Stop);
}

TEST_F(RunningLog, BoundsItsHistory) {
  for (int i = 0; i < 3; ++i) {
    log_.publish(answered_call(i, Log::kMostHistoryBytes / 2));
    log_.match();
  }
  EXPECT_EQ(log_.history_horizon(), 2);
}

}  // namespace
}  // namespace twinvm
