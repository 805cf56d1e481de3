#include "world/processor_time.h"

#include <gtest/gtest.h>

namespace twinvm::world {
namespace {

TEST(ProcessorTime, IsSharedAmongReplicasAndNeverGoesBackwards) {
  ProcessorTime time;
  const Duration before = ProcessorTime{}.read(1);
  Duration last = time.read(2);
  EXPECT_GE(last, before / 2);
  EXPECT_LE(last, ProcessorTime{}.read(1) / 2);
  for (const int replicas : {1, 2, 2, 1, 2}) {
    const Duration next = time.read(replicas);
    EXPECT_GE(next, last);
    last = next;
  }
}

}  // namespace
}  // namespace twinvm::world
