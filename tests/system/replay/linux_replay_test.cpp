#include <gmock/gmock.h>

#include "support/product.h"
#include "system/boot/boot.h"

namespace twinvm::test {
namespace {

using LongBootLinuxReplay = BootTest;

TEST_F(LongBootLinuxReplay, ReachesTheSameDigestFromEveryCheckpoint) {
  const std::string recording = scratch_ / "recording";
  const Outcome booted = run(linux_image(
      "cloud", {"--record", recording, "--append", "job=\"head -c 8 /dev/urandom | od -x\""}));
  ASSERT_EQ(booted.status, 0) << booted;
  ASSERT_THAT(program_output(booted.out), testing::HasSubstr("job ended with status 0"));
  const std::int64_t checkpoints = report().count("checkpoints");

  const Outcome replayed = run({.arguments = {twinvm_binary(), "replay", "--verify", "--report",
                                              scratch_ / "report", recording},
                                .timeout = 15min});
  EXPECT_EQ(replayed.status, 0) << replayed.err;
  EXPECT_EQ(replayed.out, booted.out);
  EXPECT_EQ(report().count("replay/checkpoints_restored"), checkpoints);
}

}  // namespace
}  // namespace twinvm::test
