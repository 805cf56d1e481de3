#include "engine/lockstep/pace.h"

#include <gtest/gtest.h>

namespace twinvm {
namespace {

Duration epoch_of(Duration interval, Duration cost) {
  Pace pace{interval, 1};
  pace.checkpoint_cost = cost;
  return pace.epoch();
}

TEST(Pace, GivesCheckpointsAFixedShareUnlessAnIntervalIsGiven) {
  EXPECT_EQ(epoch_of(kAutoInterval, 1ms), 100ms);
  EXPECT_EQ(epoch_of(kAutoInterval, 500ms), 32s);
  EXPECT_EQ(epoch_of(100ms, 500ms), 100ms);
  EXPECT_EQ(epoch_of(1min, 1ms), 1min);
}

TEST(Pace, TakesCheckpointsSoonerForAFollowerThatLagsAndAfterFaults) {
  Pace pace{kAutoInterval, 1};
  pace.checkpoint_cost = 50ms;
  pace.follower_lags = true;
  EXPECT_EQ(pace.epoch(), 400ms);
  pace.follower_lags = false;
  Duration before = pace.epoch();
  for (int fault = 0; fault < 5; ++fault) {
    pace.on_rollback(300ms, true);
    pace.on_commit(100ms, true);
    EXPECT_LT(pace.epoch(), before);
    before = pace.epoch();
  }
  for (int epoch = 0; epoch < 10'000; ++epoch) pace.on_commit(1s, true);
  EXPECT_EQ(pace.epoch(), 3200ms);
}

TEST(Pace, HalvesAGivenIntervalAfterAFaultUntilItHasRegrown) {
  Pace pace{100ms, 1};
  pace.on_rollback(100ms, true);
  EXPECT_EQ(pace.epoch(), 50ms);
  for (int i = 0; i < 8; ++i) pace.on_commit(50ms, true);
  EXPECT_EQ(pace.epoch(), 100ms);
}

TEST(Pace, TakesOnlyARowOfEqualCheckpointsForProgress) {
  Pace pace{100ms, 1};
  for (int i = 0; i < 50; ++i) {
    pace.on_rollback(1ms, true);
    pace.on_commit(1ms, false);
  }
  EXPECT_EQ(pace.failures(), 50U);
  for (int i = 0; i < 16; ++i) pace.on_commit(1ms, false);
  EXPECT_EQ(pace.failures(), 0U);
}

TEST(Pace, HurriesTheFollowerOnlyWhenFaultsAreFrequentAndItMay) {
  Pace pace{100ms, 1};
  const auto fault = [&] {
    pace.on_rollback(10ms, true);
    pace.on_commit(10ms, true);
  };
  pace.set_may_hurry(true);
  fault();
  EXPECT_EQ(pace.hurried(10ms), Duration::max());
  fault();
  EXPECT_EQ(pace.hurried(10ms), 17ms);
  pace.set_may_hurry(false);
  EXPECT_EQ(pace.hurried(10ms), Duration::max());
}

}  // namespace
}  // namespace twinvm
