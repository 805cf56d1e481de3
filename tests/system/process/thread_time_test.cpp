#include "system/process/modes.h"

namespace twinvm::test {
namespace {

using ProcessTime = InEachMode;
IN_EACH_MODE(ProcessTime);

TEST_P(ProcessTime, IsSampledInTheThreadThatUsesIt) {
  for (const char* cpus : {"1", "2"}) {
    expect_native(scenario("thread_time", "samples"), 0, {"--cpus", cpus});
  }
}

TEST_P(ProcessTime, IsCountedForEachThread) {
  expect_native(scenario("thread_time", "clocks"), 0, {"--cpus", "2"});
}

TEST_P(ProcessTime, CanBeLimited) { expect_native(scenario("thread_time", "time_limit")); }

using ProcessScheduling = InEachMode;
IN_EACH_MODE(ProcessScheduling);

TEST_P(ProcessScheduling, TellsThreadsApart) { expect_native(scenario("thread_time", "identity")); }

TEST_P(ProcessScheduling, HeedsAffinityAndPriority) {
  expect_native(scenario("thread_time", "real_time"), 0, {"--cpus", "3"});
}

TEST_P(ProcessScheduling, TellsAnOrphan) {
  Command command = wrapped(scenario("thread_time", "orphan"));
  command.arguments.insert(command.arguments.begin(), {"sh", "-c", "\"$@\" & read line", "sh"});
  Running parent{command};
  ASSERT_TRUE(parent.await("watching\n"));
  parent.send("end\n");
  EXPECT_TRUE(parent.await("in_main = 1 \ngetppid() != parent = 1 \ndone\n")) << parent.out();
  parent.finish();
}

}  // namespace
}  // namespace twinvm::test
