#include "engine/lockstep/pace.h"

#include <gtest/gtest.h>

namespace twinvm {
namespace {

Duration epoch_of(Duration interval, std::int64_t changed_pages) {
  Pace pace{interval, 1};
  pace.changed_pages = changed_pages;
  return pace.epoch();
}

TEST(Pace, StretchesOnlyALongIntervalForDearCheckpoints) {
  EXPECT_EQ(epoch_of(100ms, 4'000), 100ms);
  EXPECT_EQ(epoch_of(100ms, 50'000), 400ms);
  EXPECT_EQ(epoch_of(100ms, 1'000'000), 2s);
  EXPECT_EQ(epoch_of(1min, 1'000'000), 1min);
  EXPECT_EQ(epoch_of(20ms, 50'000), 20ms);
}

TEST(Pace, StretchesNothingAfterAFaultUntilTheEpochHasRegrown) {
  Pace pace{100ms, 1};
  pace.changed_pages = 20'000;
  pace.on_rollback(100ms, true);
  EXPECT_EQ(pace.epoch(), 50ms);
  for (int i = 0; i < 8; ++i) pace.on_commit(50ms, true);
  EXPECT_EQ(pace.epoch(), 160ms);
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
