// A tree is one guest to each tool, and they say which process they mean.

#include "system/campaign/campaign.h"
#include "system/tree/settings.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

const std::string kPipeline = "seq 400000 | gzip | gzip -d | sort -r | md5sum";

TEST(TreesAsOneGuest, AreSwitchedWhileTheyRun) {
  const Command command = bash("until read -rt0; do " + kPipeline + "; done | uniq");
  Experiment experiment;
  Running& guest = experiment.start(command);
  for (int i = 0; i < 12; ++i) {
    ASSERT_EQ(experiment.ctl({"mode", i % 2 == 0 ? "performance" : "reliable"}).status, 0);
  }
  EXPECT_TRUE(same_outcome(run(bash(kPipeline)), guest.finish()));
  EXPECT_EQ(experiment.report().count("divergences"), 0);
}

TEST(TreesAsOneGuest, AreRecordedAndReplayed) {
  Experiment experiment;
  const std::string recording = experiment.scratch() / "recording";
  const Outcome recorded = experiment.run(bash(kPipeline + "; sh -c 'echo $$ $RANDOM'; date +%N"),
                                          {"--record", recording});
  const Outcome replayed = run({{twinvm_binary(), "replay", "--verify", recording}});
  EXPECT_EQ(replayed.status, 0) << replayed;
  EXPECT_EQ(run({{twinvm_binary(), "replay", recording}}).out, recorded.out);
}

TEST(FaultsInATree, HitTheProgramThatIsNamedAndAreToldOfByIt) {
  Experiment experiment;
  const Outcome outcome =
      experiment.run(bash(kPipeline), {"--inject", "mem=malloc,bit=1,process=sort,at=1ms",
                                       "--inject", "reg=rip,bit=44,process=gzip"});
  EXPECT_TRUE(same_outcome(run(bash(kPipeline)), outcome));
  for (const char* program : {"sort", "gzip"}) {
    EXPECT_EQ(count_events(experiment.events(), {{"event", "fault"}, {"program", program}}), 1)
        << experiment.events();
  }
  EXPECT_GT(count_events(experiment.events(), {{"event", "divergence"}, {"program", "gzip"}}), 0)
      << experiment.events();
}

using CampaignOnATree = CampaignTest;

TEST_F(CampaignOnATree, NamesEachProgramAndLetsNothingThroughInReliableMode) {
  ASSERT_TRUE(succeeds(campaign("run --db db --mode both --experiments 60 --",
                                {"sh", "-c", "seq 60000 | gzip -9 | md5sum"})));
  EXPECT_NE(sql("db",
                "SELECT count(*) FROM experiments WHERE program = 'gzip' AND module = 'gzip' AND "
                "process > 0"),
            "0\n");
  EXPECT_EQ(sql("db",
                "SELECT count(*) FROM experiments WHERE mode = 'reliable' AND outcome NOT IN "
                "('masked', 'recovered')"),
            "0\n");
  EXPECT_NE(sql("db", "SELECT count(*) FROM experiments WHERE outcome = 'recovered'"), "0\n");
  ASSERT_TRUE(succeeds(campaign("report --db db --html html")));
  EXPECT_THAT(scratch_.read("html"), HasSubstr("By program"));
}

}  // namespace
}  // namespace twinvm::test
