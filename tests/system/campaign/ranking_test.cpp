// What a campaign says that a program should protect.

#include <gmock/gmock.h>

#include <fmt/format.h>
#include "support/seed.h"
#include "system/campaign/campaign.h"

namespace twinvm::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

class CampaignRanking : public CampaignTest {
 protected:
  void expect_the_planted_first_and_a_gain(const std::string& line,
                                           const std::string& rounds) const {
    for (const std::string build : {"planted", "planted_hardened"}) {
      ASSERT_TRUE(succeeds(campaign(fmt::format("run {} --seed {} --db {} --", line, seed(), build),
                                    {guest_program(build), rounds})));
    }
    const Report both{scratch_.write(
        "both", run(campaign("report --json --db planted --db planted_hardened")).out)};
    std::map<std::string, std::string> by_kind;
    for (const std::string place : {"0", "1", "2"}) {
      const std::string variable = "rankings/0/variables/" + place;
      by_kind[both.text(variable + "/kind")] = both.text(variable + "/name");
      EXPECT_EQ(both.count(variable + "/rank"), 1) << "each has 64 bits, for the whole run";
      EXPECT_THAT(both.text("builds/" + place + "/change"), HasSubstr("x fewer"));
    }
    EXPECT_EQ(by_kind["global"], "settings.scale");
    EXPECT_EQ(by_kind["stack"], "offset in main");
    EXPECT_THAT(by_kind["heap"], StartsWith("heap of main (planted.c:"));
    EXPECT_EQ(both.number("rankings/0/variables/3/expected_failures/value"), 0);
    EXPECT_EQ(both.number("rankings/1/variables/0/expected_failures/value"), 0);

    ASSERT_TRUE(succeeds(campaign("report --db planted --db planted_hardened --html page")));
    const std::string page = scratch_.read("page");
    EXPECT_THAT(page.substr(page.find("<h2>")), StartsWith("<h2>What to protect"));
    EXPECT_THAT(page, ContainsRegex("marked[^\n]*total = malloc[^\n]*rank 1= is heap of main"));
    EXPECT_THAT(page, ContainsRegex("marked[^\n]*return copies\\[0\\][^\n]*uses offset in main"));
  }
};

TEST_F(CampaignRanking, PlantedVariablesComeFirstAndHardeningShows) {
  expect_the_planted_first_and_a_gain("--mode performance --experiments 2 --ranking 300", "1");
}

TEST_F(CampaignRanking, AFaultIsNamedAsTheSourceHasIt) {
  ASSERT_TRUE(succeeds(campaign(
      "run --db db --mode performance --exhaustive --function sum --target mem --ranking 0 --",
      {guest_program("short_sum")})));
  // Only the low 12 bits of a weight count, and the high 12 of a bonus.
  EXPECT_EQ(sql("db",
                "SELECT count(*), min(element), max(element), used_by FROM experiments WHERE "
                "outcome = 'sdc' AND object = 'items'"),
            "72|[0].weight|[5].weight|clipped\n");
  EXPECT_EQ(sql("db",
                "SELECT count(*), used_by FROM experiments WHERE outcome = 'sdc' AND object LIKE "
                "'heap of main (short_sum.c:%)'"),
            "72|sum\n");
  EXPECT_EQ(sql("db", "SELECT count(*) > 0 FROM experiments WHERE object = 'total in sum'"), "1\n");
  EXPECT_EQ(sql("db", "SELECT count(*) FROM experiments WHERE element LIKE '%note'"), "0\n");
  EXPECT_EQ(report("db").number("variants/0/shares/sdc/low"),
            report("db").number("variants/0/shares/sdc/high"));
}

TEST_F(CampaignRanking, ThreadLocalVariablesAreTheProgramsOwn) {
  ASSERT_TRUE(succeeds(
      campaign("run --db db --mode performance --target mem --experiments 2 --ranking 60 --",
               {guest_program("thread_locals")})));
  EXPECT_EQ(sql("db",
                "SELECT DISTINCT object, used_by FROM object_samples WHERE outcome = 'sdc' AND "
                "object LIKE '%only' ORDER BY object"),
            "first_only|main\ntally.second_only|second\n");
  EXPECT_EQ(sql("db", "SELECT count(*) FROM objects WHERE name = 'tally.unread'"), "0\n");
}

TEST_F(CampaignRanking, WhatOnlyAChildReadsIsAtRiskInItsParentToo) {
  ASSERT_TRUE(succeeds(
      campaign("run --db db --mode performance --target mem --experiments 2 --ranking 60 --",
               {guest_program("inherited")})));
  // The parent's pause has a million turns, of two or three instructions.
  EXPECT_EQ(sql("db",
                "SELECT name FROM objects WHERE live / bytes / 8 BETWEEN 2e6 AND 3.3e6 AND "
                "name IN ('preset', 'zeros') ORDER BY name"),
            "preset\nzeros\n");
}

TEST_F(CampaignRanking, TheScopeSaysWhatIsLeftOutAndIsKept) {
  const std::string line = "run --mode performance --experiments 200 --ranking 0 ";
  const Arguments program{"--", guest_program("planted"), "0"};
  const Outcome own = run(campaign(line + "--db own", program));
  EXPECT_THAT(own.out, ContainsRegex("Left out: .* instructions before main"));
  EXPECT_EQ(sql("own",
                "SELECT count(*) FROM experiments, golden_runs WHERE executed < before_main OR "
                "region LIKE '%.so%'"),
            "0\n");

  ASSERT_TRUE(succeeds(campaign(line + "--db whole --scope process", program)));
  EXPECT_EQ(
      sql("whole", "SELECT max(region = 'libc.so.6'), max(module LIKE 'ld-%') FROM experiments"),
      "1|1\n");
  EXPECT_TRUE(succeeds(campaign(line + "--db whole", program)));
  EXPECT_THAT(run(campaign(line + "--db whole --scope program", program)).err,
              HasSubstr("its scope is \"process\""));
}

using LongCampaignRanking = CampaignRanking;

TEST_F(LongCampaignRanking, TheDefaultCampaignFindsThePlantedVariables) {
  expect_the_planted_first_and_a_gain("", "12");
}

}  // namespace
}  // namespace twinvm::test
