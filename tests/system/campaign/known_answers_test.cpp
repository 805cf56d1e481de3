#include "support/seed.h"
#include "system/campaign/campaign.h"

namespace twinvm::test {
namespace {

class CampaignAnswers : public CampaignTest {
 protected:
  testing::AssertionResult measure(const std::string& line, const Arguments& more = {}) const {
    return succeeds(on_known_answers(
        "--db db --mode performance --seed " + std::to_string(seed()) + " " + line, more));
  }

  std::string outcomes_where(const std::string& condition) const {
    return sql("db", "SELECT DISTINCT outcome FROM experiments WHERE " + condition);
  }
};

TEST_F(CampaignAnswers, ANullFaultIsMaskedAtAnyTime) {
  ASSERT_TRUE(measure("--fault null --experiments 200"));
  EXPECT_EQ(report("db").count("outcomes/masked"), 200);
  // Output has begun before `compute` first runs.
  EXPECT_EQ(outcomes_where("function = 'compute'"), "masked\n");
}

TEST_F(CampaignAnswers, ALiveAccumulatorIsSdcAndAnUnreadBufferIsMasked) {
  ASSERT_TRUE(measure(
      "--function compute --target symbol:accumulator,symbol:never_read --experiments 100"));
  EXPECT_EQ(outcomes_where("symbol = 'accumulator'"), "sdc\n");
  EXPECT_EQ(outcomes_where("symbol = 'never_read'"), "masked\n");
  EXPECT_EQ(report("db").count("outcomes/sdc"), 50);
  EXPECT_EQ(
      sql("db", "SELECT DISTINCT function, source LIKE '%known_answers.c:%' FROM experiments"),
      "compute|1\n");
}

TEST_F(CampaignAnswers, ALiveRegisterIsSdc) {
  ASSERT_TRUE(measure("--function compute --target general --experiments 200"));
  EXPECT_EQ(outcomes_where("place = 'r15'"), "sdc\n");
}

// One seed in twenty misses its interval, as it should, so this one is fixed. That the very bytes
// which are live fail holds for all.
TEST_F(CampaignAnswers, AKnownShareOfLiveMemoryIsWithinItsInterval) {
  ASSERT_TRUE(
      measure("--function compute --target symbol:quarter_live --experiments 300 --seed 1"));
  const Report found = report("db");
  EXPECT_LT(found.number("variants/0/shares/sdc/low"), 0.25);
  EXPECT_GT(found.number("variants/0/shares/sdc/high"), 0.25);
  EXPECT_NEAR(found.number("variants/0/targets/0/bits"), 2048 * 64, 1);
  EXPECT_EQ(
      outcomes_where("address <= (SELECT max(address) FROM experiments WHERE outcome = 'sdc')"),
      "sdc\n");
}

// A share of one half would take over 10,000 experiments, and one of none takes a single round.
TEST_F(CampaignAnswers, AMarginStopsItOnceEveryShareIsKnown) {
  ASSERT_TRUE(measure("--target symbol:never_read --margin 0.9%"));
  EXPECT_EQ(report("db").count("experiments"), 500);
  EXPECT_LT(report("db").number("variants/0/shares/sdc/high"), 2 * 0.009);
}

TEST_F(CampaignAnswers, ReliableModeRecoversWhatWouldHaveBeenSdc) {
  ASSERT_TRUE(
      measure("--function compute --target symbol:accumulator --experiments 30 --mode reliable"));
  const Report found = report("db");
  EXPECT_EQ(found.count("variants/0/outcomes/sdc"), 30);
  EXPECT_EQ(found.count("variants/1/outcomes/recovered"), 30);
  EXPECT_EQ(found.count("variants/1/detection_ms/count"), 30);
  EXPECT_DOUBLE_EQ(found.number("variants/1/targets/0/space"),
                   2 * found.number("variants/0/targets/0/space"));
}

TEST_F(CampaignAnswers, AJudgeAcceptsSmallErrors) {
  const std::string judge = scratch_.write("judge.py", R"(import sys
right, wrong = (int(open(path, errors="replace").read().split()[9], 16) for path in sys.argv[1:])
sys.exit(min((right - wrong) % 2**64, (wrong - right) % 2**64) >= 2**32)
)");
  ASSERT_TRUE(measure("--function compute --target symbol:accumulator --experiments 24",
                      {"--judge", "python3 -S " + judge}));
  EXPECT_EQ(outcomes_where("address % 8 * 8 + bits < 32"), "masked\n");
  EXPECT_EQ(outcomes_where("address % 8 * 8 + bits >= 32"), "sdc\n");
}

}  // namespace
}  // namespace twinvm::test
