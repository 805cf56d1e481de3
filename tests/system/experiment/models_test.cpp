// Each kind of target and fault does what docs/experiments.md says.

#include <filesystem>

#include <sstream>
#include "support/seed.h"
#include "system/campaign/campaign.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class FaultModels : public CampaignTest {
 protected:
  static std::string line(const std::string& options) {
    return "--db db --points 60 --seed " + std::to_string(seed()) + " " + options;
  }

  testing::AssertionResult on_known(const std::string& options) const {
    return succeeds(on_known_answers(line(options)));
  }

  testing::AssertionResult on_program(const std::string& options, const Arguments& program) const {
    return succeeds(campaign("run " + line(options) + " --", program));
  }

  std::string distinct(const std::string& columns, const std::string& condition = "1") const {
    return sql("db", "SELECT DISTINCT " + columns + " FROM experiments WHERE " + condition +
                         " ORDER BY 1");
  }
};

TEST_F(FaultModels, ABurstFlipsNeighboursAndReliableModeUndoesIt) {
  ASSERT_TRUE(
      on_known("--function compute --target symbol:accumulator --fault burst:3 "
               "--experiments 10 --mode both"));
  EXPECT_EQ(distinct("mode, outcome"), "performance|sdc\nreliable|recovered\n");
  EXPECT_EQ(distinct("bits = (bits + 0) || ' ' || (bits + 1) || ' ' || (bits + 2)"), "1\n");
}

TEST_F(FaultModels, AStuckBitComesBackAfterEveryRollback) {
  ASSERT_TRUE(
      on_known("--function compute --fault stuck-1 --experiments 8 --mode both --seed 1 "
               "--target symbol:quarter_live"));
  const std::string harmful = "id IN (SELECT id FROM experiments WHERE outcome = 'sdc')";
  EXPECT_EQ(distinct("mode, outcome", harmful), "performance|sdc\nreliable|unrecovered\n");
}

// The guest adds to it millions of times between two exits.
TEST_F(FaultModels, AStuckBitHoldsAtEveryWrite) {
  ASSERT_TRUE(
      on_program("--function compute --target symbol:accumulator --fault stuck-1 --experiments 8 "
                 "--mode performance",
                 {guest_program("known_answers"), "100"}));
  std::istringstream rows{sql(
      "db", "SELECT id, address % 8 * 8 + bits FROM experiments WHERE outcome = 'sdc' LIMIT 3")};
  int checked = 0;
  for (unsigned id = 0, bit = 0; rows >> id && rows.ignore() >> bit; ++checked) {
    const Report again{
        scratch_.write("again", run(campaign("rerun --json --db db " + std::to_string(id))).out)};
    const std::string text = again.text("deviations/0/faulty");
    EXPECT_EQ(std::stoull(text.substr(text.find(' ')), nullptr, 16) >> bit & 1, 1) << text;
  }
  EXPECT_EQ(checked, 3);
}

TEST_F(FaultModels, AWrongResultHitsItsClassOfInstructionAndReliableModeUndoesIt) {
  ASSERT_TRUE(
      on_program("--function sum --target result:float,result:integer,result:load,result:store "
                 "--experiments 60 --mode both --seed 1",
                 {guest_program("short_sum")}));
  EXPECT_EQ(distinct("target, substr(place, 1, 3)", "target IN ('result:float', 'result:store')"),
            "result:float|xmm\nresult:store|mem\n");
  const std::string harmful = "id IN (SELECT id FROM experiments WHERE outcome = 'sdc')";
  EXPECT_EQ(distinct("target", harmful),
            "result:float\nresult:integer\nresult:load\nresult:store\n");
  EXPECT_EQ(distinct("mode, outcome", harmful), "performance|sdc\nreliable|recovered\n");
}

TEST_F(FaultModels, ALastingFaultComesBackUntilReliableModeStops) {
  ASSERT_TRUE(on_program(
      "--function sum --target result:store --fault lasting --experiments 2 --mode both --seed 1",
      {guest_program("short_sum")}));
  EXPECT_EQ(distinct("mode, outcome = 'masked', outcome = 'unrecovered'"),
            "performance|0|0\nreliable|0|1\n");
}

// It changes only a digit of the output. So nothing but the comparison can notice it, and only a
// real rollback comes to that output again.
TEST_F(FaultModels, AQuietLastingFaultIsStoppedAtItsOutputEveryTime) {
  ASSERT_TRUE(on_program(
      "--function sum --target result:float --fault lasting --experiments 2 --mode both --seed 1",
      {guest_program("short_sum")}));
  EXPECT_EQ(distinct("mode, outcome", "id = 1"), "performance|sdc\nreliable|unrecovered\n");
  EXPECT_THAT(distinct("detail", "id = 1 AND mode = 'reliable'"),
              HasSubstr("times in a row; last, the data of a request differs"));
}

TEST_F(FaultModels, TheMonitorsOwnMemoryIsHitInARunOfItsOwn) {
  ASSERT_TRUE(on_program("--target monitor --experiments 8", {guest_program("known_answers")}));
  EXPECT_EQ(sql("db",
                "SELECT count(DISTINCT address), max(outcome = 'masked'), max(outcome = 'sdc') "
                "FROM experiments"),
            "8|1|0\n");
  EXPECT_GT(report("db").number("variants/0/targets/0/bits"), 8 * kMiB / 10);
  EXPECT_THAT(run(campaign("run --db db")).err, HasSubstr("give that again"));
  EXPECT_THAT(run(campaign("run --db other --target monitor -- date +%N")).err,
              HasSubstr("the same each time"));
}

TEST_F(FaultModels, AWildInstructionPointerCrashesAndACounterCanHang) {
  ASSERT_TRUE(on_known(
      "--function compute --target ip,general --mode performance --experiments 120 --seed 1"));
  EXPECT_EQ(distinct("outcome", "place = 'rip' AND bits + 0 > 24"), "crash\n");
  EXPECT_THAT(distinct("outcome", "target = 'general'"), HasSubstr("hang"));
  EXPECT_THAT(distinct("rejoined", "outcome = 'masked'"), HasSubstr("0"));
}

TEST_F(FaultModels, NoRegisterOfAnyKindGetsPastThePair) {
  ASSERT_TRUE(on_known(
      "--target control,flags,vector,ip --fault multi:2 --experiments 60 --mode reliable"));
  EXPECT_EQ(distinct("outcome"), "masked\nrecovered\n");
}

TEST_F(FaultModels, RegionsSectionsAndWindowsBoundTheFaults) {
  ASSERT_TRUE(on_known(
      "--target region:stack,section:.bss --window 500us.. --mode performance --experiments 40"));
  EXPECT_EQ(distinct("region", "target = 'region:stack'"), "stack\n");
  EXPECT_EQ(distinct("section", "target = 'section:.bss'"), ".bss\n");
  EXPECT_EQ(distinct("at_ns >= 500000"), "1\n");
}

TEST_F(FaultModels, BadInputFromADeviceReachesBothModes) {
  scratch_.write("input", std::string(100'000, 'x'));
  ASSERT_TRUE(on_program("--target read-error,read-corrupt --experiments 100 --mode both",
                         {"busybox", "md5sum", "input"}));
  // That includes the reads of its own code, on hosts that search it for instructions to trap.
  EXPECT_EQ(distinct("outcome", "target = 'read-error'"), "crash\n");
  EXPECT_THAT(distinct("mode, outcome", "target = 'read-corrupt'"),
              testing::AllOf(HasSubstr("performance|sdc"), HasSubstr("reliable|sdc")));
}

TEST_F(FaultModels, ARunThatRejoinsEndsEarlyAndNoFileIsTouched) {
  ASSERT_TRUE(
      on_program("--target general --mode performance --experiments 60 --interval 2ms",
                 {"sqlite3", "made.db",
                  "CREATE TABLE t AS SELECT value, value * value FROM generate_series(1, 30000);"
                  "SELECT count(*) FROM t"}));
  EXPECT_EQ(distinct("outcome", "rejoined"), "masked\n");
  EXPECT_FALSE(std::filesystem::exists(scratch_ / "made.db"));
}

TEST_F(FaultModels, ANullFaultIsMaskedAmongRacingThreads) {
  ASSERT_TRUE(on_program("--fault null --scope machine --experiments 4 --mode both",
                         {guest_program("thread_calls"), "racing"}));
  EXPECT_EQ(distinct("outcome, rejoined"), "masked|0\n");
}

}  // namespace
}  // namespace twinvm::test
