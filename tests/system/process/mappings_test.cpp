// Mappings within one guest, judged by the native run.

#include "backends/nested/host.h"
#include "support/experiment.h"
#include "support/seed.h"
#include "system/files/settings.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

using Mappings = InEachMode;
IN_EACH_MODE(Mappings);

TEST_P(Mappings, OfOneFileShowEachOthersStores) {
  expect_native(scenario("mapping_calls", "mirrors"));
}

TEST_P(Mappings, FollowWritesAppendsAndTruncation) {
  expect_native(scenario("mapping_calls", "appends"));
}

TEST_P(Mappings, RunCodeAndKeepTrapsOutOfItsFile) {
  expect_native(scenario("mapping_calls", "code"));
}

TEST(MappedCode, KeepsTheTrapsOfRecoveryOutOfItsFile) {
  const Scratch scratch;
  EXPECT_TRUE(same_as_native(
      {.arguments = {guest_program("mapping_calls"), "hidden_code"}, .directory = scratch.path()},
      {"--report", scratch / "report"}));
  EXPECT_GT(Report{scratch / "report"}.count("rollbacks"), 0);
}

TEST_P(Mappings, ShareFutexes) { expect_native(scenario("mapping_calls", "futexes")); }

TEST_P(Mappings, TakeAdviceAndFlagsAsOnLinux) {
  expect_native(scenario("mapping_calls", "advice"));
}

TEST_P(Mappings, GrowDownwards) { expect_native(scenario("mapping_calls", "stacks")); }

TEST_P(Mappings, KeepToTheLimitOnData) { expect_native(scenario("mapping_calls", "data_limit")); }

TEST_P(Mappings, MayBeLargerThanTheCacheHasRoomFor) {
  expect_native(scenario("mapping_calls", "large"), 0, {"--memory", "36M"});
}

/// Both the output and the files that are left must be those of the native run.
void expect_native_shuffle(std::uint64_t steps, const Arguments& options,
                           bool changes_files = true) {
  const Arguments arguments{guest_program("file_shuffle"), std::to_string(seed()), scaled(steps)};
  const Scratch theirs;
  const Scratch ours;
  const Outcome native = run({.arguments = arguments, .directory = theirs.path()});
  ASSERT_EQ(native.status, 0);
  Outcome outcome = run(under_exec({.arguments = arguments, .directory = ours.path()}, options));
  const std::string said = std::exchange(outcome.err, without_own_lines(outcome.err));
  EXPECT_TRUE(same_outcome(native, outcome)) << said;
  EXPECT_EQ(files_in(ours), changes_files ? files_in(theirs) : files_in(Scratch{}));
}

TEST_P(Mappings, AgreeWithDescriptorsInRandomSteps) {
  expect_native_shuffle(1500, {"--mode", GetParam()});
}

TEST(MappingsUnderAnOverlay, AgreeWithDescriptorsInRandomSteps) {
  expect_native_shuffle(1500, {"--overlay"}, false);
}

TEST(MappingsUnderFaults, AgreeWithDescriptorsInRandomSteps) {
  const Scratch own;
  const std::string rate = nested::inside() ? "3" : "100";
  expect_native_shuffle(1000, {"--fault-rate", rate, "--seed", std::to_string(seed()), "--interval",
                               "10ms", "--report", own / "report"});
  EXPECT_GT(Report{own / "report"}.count("rollbacks"), 0);
}

TEST(LongMappings, AgreeWithDescriptorsInManyRandomSteps) {
  for (int round = 0; round < 4; ++round) {
    for (const char* mode : {"performance", "reliable"}) {
      expect_native_shuffle(20'000, {"--mode", mode});
    }
  }
}

}  // namespace
}  // namespace twinvm::test
