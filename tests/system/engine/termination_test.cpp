// SIGTERM for a guest whose follower is far behind.
#include <gtest/gtest.h>

#include <csignal>
#include <thread>

#include "support/experiment.h"
#include "support/product.h"

namespace twinvm::test {
namespace {

Outcome terminated(Experiment& experiment, const std::string& prelude, Arguments options = {}) {
  options.insert(options.end(), {"--interval", "1h"});
  // It counts, or a follower that stands still could be in the very state that it is to reach.
  Running& guest = experiment.start(
      {{"sh", "-c", prelude + "echo ready; while :; do n=$((n + 1)); done"}}, options);
  EXPECT_TRUE(guest.await("ready\n"));
  experiment.inject("error=stall,replica=follower");
  std::this_thread::sleep_for(500ms);
  guest.signal(SIGTERM);
  return guest.wait();
}

TEST(Termination, DoesNotWaitForTheFollowerIfTheGuestWouldDie) {
  Experiment experiment;
  EXPECT_EQ(terminated(experiment, ""), (Outcome{128 + SIGTERM, "ready\n", ""}));
  EXPECT_EQ(experiment.report().count("checkpoints"), 0) << experiment.events();
}

TEST(Termination, LeavesARecordingThatReplaysAllThatWasPrinted) {
  Experiment experiment;
  const std::string recording = experiment.scratch() / "recording";
  const Outcome expected{128 + SIGTERM, "ready\n", ""};
  EXPECT_EQ(terminated(experiment, "", {"--record", recording}), expected);
  EXPECT_EQ(experiment.report().count("checkpoints"), 0) << experiment.events();
  EXPECT_EQ(run({{twinvm_binary(), "replay", recording}}), expected);
}

TEST(Termination, StillReachesAHandler) {
  Experiment experiment;
  EXPECT_EQ(terminated(experiment, "trap 'echo bye; exit 7' TERM; "),
            (Outcome{7, "ready\nbye\n", ""}));
  EXPECT_EQ(experiment.report().count("rollbacks"), 1);
}

}  // namespace
}  // namespace twinvm::test
