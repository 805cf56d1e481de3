#include <csignal>
#include <filesystem>

#include "support/seed.h"
#include "system/campaign/campaign.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

/// Each test comes to the results of one plain run in some other way.
class CampaignRepeats : public CampaignTest {
 protected:
  void SetUp() override { ASSERT_TRUE(succeeds(on_known_answers(plan_ + "--db plain --jobs 1"))); }

  const std::string plan_ = "--mode performance --target general,mem --experiments 120 --seed " +
                            std::to_string(seed()) + " ";
};

TEST_F(CampaignRepeats, WithTwoJobsAndAfterShardAndMerge) {
  ASSERT_TRUE(succeeds(on_known_answers(plan_ + "--db two --golden plain --jobs 2")));
  EXPECT_EQ(results("two"), results("plain"));
  EXPECT_LT(report("plain").count("outcomes/masked"), 120);

  for (const std::string index : {"1", "2", "3"}) {
    ASSERT_TRUE(succeeds(
        on_known_answers(plan_ + "--golden plain", {"--db", index, "--shard", index + "/3"})));
    EXPECT_EQ(report(index).count("experiments"), 40);
  }
  ASSERT_TRUE(succeeds(campaign("merge 3 1 2 1 --db merged")));
  EXPECT_EQ(results("merged"), results("plain"));
}

TEST_F(CampaignRepeats, OneAtATime) {
  const std::string id = sql("plain", "SELECT min(id) FROM experiments WHERE outcome != 'masked'");
  const Report again{
      scratch_.write("again", run(campaign("rerun " + id + " --db plain --json")).out)};
  EXPECT_EQ(std::to_string(again.count("at_ns")) + "|" + again.text("place") + "|" +
                again.text("bits") + "|" + again.text("outcome") + "\n",
            sql("plain", "SELECT at_ns, place, bits, outcome FROM experiments WHERE id = " + id));
  EXPECT_THAT(run(campaign("rerun --db plain " + id)).out, HasSubstr(", as before"));
  EXPECT_THAT(run(campaign("rerun --db plain 120")).err, HasSubstr("has no experiment 120"));
}

TEST_F(CampaignRepeats, AfterAnInterruptAndAKill) {
  // No host is so fast that this ends before the signal.
  Command endless = on_known_answers(plan_ + "--db cut --golden plain --experiments 100000000");
  endless.terminal = true;
  for (const int signal : {SIGKILL, SIGINT}) {
    Running running{endless};
    ASSERT_TRUE(running.await(" left")) << running.out();
    running.signal(signal);
    EXPECT_EQ(running.wait().status, 128 + signal);
    EXPECT_GT(report("cut").count("experiments"), 0);
  }
  ASSERT_TRUE(succeeds(on_known_answers(plan_ + "--db cut")));
  sql("cut", "DELETE FROM experiments WHERE id >= 120");
  EXPECT_EQ(results("cut"), results("plain"));
}

using CampaignShards = CampaignTest;

TEST_F(CampaignShards, ThatWereStartedApartAreMergedToo) {
  const std::string plan = "--mode performance --experiments 20 ";
  ASSERT_TRUE(succeeds(on_known_answers(plan + "--db 0 --shard 0/2")));
  ASSERT_TRUE(succeeds(on_known_answers(plan + "--db 1 --shard 1/2")));
  EXPECT_THAT(run(campaign("merge --db all 0 1")).err, HasSubstr("2 golden runs"));
  EXPECT_EQ(report("all").count("experiments"), 20);
  const std::string id = sql("all", "SELECT min(id) FROM experiments WHERE golden = 2");
  EXPECT_THAT(run(campaign("rerun --db all " + id)).out, HasSubstr(", as before"));

  for (const std::string name : {"x", "y"}) {
    ASSERT_TRUE(succeeds(
        on_known_answers("--exhaustive --target symbol:never_read --record-only --db " + name)));
  }
  EXPECT_THAT(run(campaign("merge --db x y")).err, HasSubstr("must share one"));
  ASSERT_TRUE(succeeds(on_known_answers(plan + "--db other --seed 9 --record-only")));
  EXPECT_THAT(run(campaign("merge --db new 0 other")).err, HasSubstr("its seed is 9, not 1"));
  EXPECT_FALSE(std::filesystem::exists(scratch_ / "new"));
}

}  // namespace
}  // namespace twinvm::test
