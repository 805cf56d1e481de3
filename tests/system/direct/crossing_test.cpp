// What one back end has stored, on the other.

#include <csignal>

#include "support/experiment.h"
#include "support/hosts.h"
#include "support/seed.h"
#include "system/campaign/campaign.h"
#include "system/durable/job.h"
#include "system/replay/recorded.h"

namespace twinvm::test {
namespace {

/// The parameter is the host that stores.
template <class Fixture>
class Crossing : public Fixture, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_KVM(); }
  static std::string other() { return GetParam() == "direct" ? "native" : "direct"; }
};

#define FROM_EACH_HOST(Suite)                                                \
  INSTANTIATE_TEST_SUITE_P(From, Suite, testing::Values("native", "direct"), \
                           [](const auto& host) { return host.param; })

using DirectCrossingJob = Crossing<JobTest>;
FROM_EACH_HOST(DirectCrossingJob);

TEST_P(DirectCrossingJob, GoesOnFromACheckpoint) {
  save_and_kill({"--host", GetParam()});
  EXPECT_EQ(run(resume({"--host", other()}, ">>out")), Outcome{});
  EXPECT_TRUE(ended_as_native());
  EXPECT_EQ(report().text("host"), other());
  EXPECT_EQ(report().count("divergences"), 0);
}

/// Performance mode stops its processors anywhere, such as on the way to an exit.
TEST_P(DirectCrossingJob, GoesBackAndForthWhileItsThreadsRun) {
  const Scratch scratch;
  const Command command{.arguments = {guest_program("odd_exits"), "many_exits"}};
  Command next = under_exec(command, {"--host", GetParam(), "--mode", "performance", "--cpus", "2",
                                      "--checkpoint-dir", scratch / "saves"});
  std::string output;
  for (int turn = 0; turn < 6; ++turn) {
    Running running{next};
    ASSERT_TRUE(running.await("round")) << running.err();
    running.signal(SIGTERM);
    output += running.wait().out;
    next = {{twinvm_binary(), "resume", "--host", turn % 2 == 0 ? other() : GetParam(),
             scratch / "saves"}};
  }
  EXPECT_EQ(output + run(next).out, run(command).out);
}

using DirectCrossingRecording = Crossing<RecordedTest>;
FROM_EACH_HOST(DirectCrossingRecording);

TEST_P(DirectCrossingRecording, ReplaysFromTheStartAndFromEachCheckpoint) {
  const std::vector<Command> commands{
      {{guest_program("debuggee"), "threads"}},
      {{guest_program("processor"), "identity"}},
      {{guest_program("processor"), "every_leaf"}},
      {{guest_program("odd_exits"), "components"}},
      {{guest_program("generated"), "hidden", "rdrand"}},
      {{"gzip", "-9"}, wordy_text(300 * kKiB, seed())},
      {{"/usr/bin/python3", "-Sc",
        "import os, signal; signal.signal(10, print); os.kill(os.getpid(), 10)"}}};
  for (const Command& command : commands) {
    SCOPED_TRACE(command.arguments.front());
    const Outcome recorded =
        run(recording_of(command, {"--host", GetParam(), "--cpus", "2", "--interval", "5ms"}));
    ASSERT_EQ(recorded.status, run(command).status) << recorded;
    const Outcome again = run(replaying({"--host", other(), "--verify"}));
    EXPECT_EQ(again.status, recorded.status) << again.err;
    EXPECT_TRUE(again.out == recorded.out);
    EXPECT_EQ(replayed().text("host"), other());
  }
}

using DirectCrossingCampaign = Crossing<CampaignTest>;
FROM_EACH_HOST(DirectCrossingCampaign);

TEST_P(DirectCrossingCampaign, ComesToTheSameResults) {
  const std::string plan = " --target general,mem --mode both --experiments 20 --host ";
  ASSERT_TRUE(succeeds(on_known_answers("--db here" + plan + GetParam())));
  ASSERT_TRUE(succeeds(campaign("run --db there --golden here" + plan + other())));
  // Whether a flip that does no harm is noticed depends on which pages the back end logs.
  for (const char* database : {"here", "there"}) {
    sql(database,
        "UPDATE experiments SET outcome = 'masked' WHERE outcome = 'recovered' AND target = 'mem'");
  }
  EXPECT_EQ(results("there"), results("here"));
}

}  // namespace
}  // namespace twinvm::test
