// Inferred outcomes are judged by plain injection, and samples by an exhaustive campaign.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/seed.h"
#include "system/campaign/campaign.h"

namespace twinvm::test {
namespace {

using CampaignPruning = CampaignTest;

TEST_F(CampaignPruning, ChangesNoOutcomeAmongOddInstructionsThreadsAndProcesses) {
  EXPECT_GT(check_pruning("--mode both --experiments 90 --target general,vector,symbol:bytes",
                          {guest_program("odd_steps")}),
            40);
}

TEST_F(CampaignPruning, DoesNotCountOnAMaskedStoreToLogItsPage) {
  if (!__builtin_cpu_supports("avx")) GTEST_SKIP() << "this processor has no AVX";
  check_pruning("--experiments 12 --target symbol:untouched", {guest_program("empty_mask")});
  EXPECT_EQ(sql("pruned", "SELECT count(*) FROM experiments WHERE basis = 'caught'"), "0\n");
}

TEST_F(CampaignPruning, DoesNotCountOnACheckpointAfterAnExitOrAnExec) {
  EXPECT_GT(check_pruning("--experiments 100 --scope process --target vector --interval 1ms",
                          {"sh", "-c", "for i in 1 2 3 4 5 6 7 8; do env true; done"}),
            25);
}

TEST_F(CampaignPruning, FollowsAFlipInAnUntouchedPageIntoAChild) {
  check_pruning("--mode performance --experiments 20 --target symbol:zeros",
                {guest_program("inherited")});
  EXPECT_GT(std::stoi(sql("pruned", "SELECT count(*) FROM experiments WHERE outcome = 'sdc'")), 10);
}

TEST_F(CampaignPruning, FollowsAProgramThatStoresX87State) {
  EXPECT_GT(check_pruning("--mode both --experiments 20", {guest_program("x87_state"), "stores"}),
            5);
}

// A thread is put aside when the C library sets up its thread-local data.
TEST_F(CampaignPruning, LeavesNoFlipBehindInThePlatform) {
  EXPECT_GT(check_pruning("--experiments 200 --scope process --target vector", {"true"}), 10);
}

using LongPruning = CampaignTest;

TEST_F(LongPruning, ChangesNoOutcomeOfTwentyThousandInferred) {
  std::string numbers;
  for (std::uint64_t i = 0; i < 4'000; ++i) numbers += std::to_string(i * i % 99'991) + '\n';
  scratch_.write("numbers", numbers);
  const std::vector<std::pair<std::string, Arguments>> cases{
      {"", {"gzip", "-9", "-c", "numbers"}},
      {"", {"sh", "-c", "sort -n numbers | tr 1 2 | md5sum"}},
      {"",
       {"lua5.4", "-e",
        "local t = {} for i = 1, 5000 do t[i] = math.sin(i) end print(#table.concat(t))"}},
      {"--scope process", {"sort", "numbers"}},
      {"--scope process --interval 1ms",
       {"awk", "BEGIN { for (i = 0; i < 3; ++i) { \"echo \" i | getline x; s = s x } print s }"}},
      {"--scope process --interval 1ms", {guest_program("signal_calls"), "faults"}},
      {"--scope process --interval 1ms", {guest_program("family_calls"), "loading_after_a_fork"}},
      {"--target general,flags,vector,mem,symbol:bytes", {guest_program("odd_steps")}},
      {"--fault multi:3", {guest_program("odd_steps")}},
      {"--target result:integer,result:float,result:load,result:store,mem",
       {guest_program("short_sum")}}};
  int inferred = 0;
  for (const auto& [line, program] : cases) {
    inferred += check_pruning("--mode performance --experiments 3800 " + line, program);
    inferred += check_pruning("--mode reliable --experiments 600 " + line, program);
  }
  fmt::print("{} inferred outcomes were checked by a run\n", inferred);
  EXPECT_GE(inferred, 20'000);
}

TEST_F(LongPruning, IntervalsCoverTheExhaustiveValueAtTheirRate) {
  constexpr int kCampaigns = 200;
  const std::string line =
      "run --mode performance --function sum --target general,mem,result:integer ";
  const Arguments program{"--", guest_program("short_sum")};
  ASSERT_TRUE(succeeds(campaign(line + "--db all --exhaustive --ranking 0", program)));
  const Report all = report("all");
  const auto failing = [&](const std::string& name) {
    return std::stod(sql("all",
                         "SELECT total(weight) FROM experiments WHERE outcome != 'masked' AND "
                         "target = 'mem' AND object = '" +
                             name + "'"));
  };

  const std::uint64_t first_seed = seed();
  std::map<std::string, int> covered;
  for (int i = 0; i < kCampaigns; ++i) {
    std::filesystem::remove(scratch_ / "some");
    ASSERT_TRUE(succeeds(campaign(
        line + fmt::format(
                   "--db some --golden all --prune off --experiments 300 --ranking 150 --seed {}",
                   first_seed + i),
        program)));
    const Report some = report("some");
    const auto note = [&](const std::string& what, const std::string& field, double truth) {
      const double rounding = truth * 1e-9;
      covered[what] += some.number(field + "/low") <= truth + rounding &&
                               truth - rounding <= some.number(field + "/high")
                           ? 1
                           : 0;
    };
    for (const std::string field : {"targets/0/shares/failures", "targets/1/shares/failures",
                                    "targets/2/shares/sdc", "extrapolated/bit-seconds/failures"}) {
      note(field, "variants/0/" + field, all.number("variants/0/" + field + "/value"));
    }
    for (const std::string place : {"0", "1", "2", "3"}) {
      const std::string name = some.text("rankings/0/variables/" + place + "/name");
      note(name, "rankings/0/variables/" + place + "/expected_failures", failing(name));
    }
  }
  // With a rate of 95%, fewer would come once in thousands of runs.
  for (const auto& [what, count] : covered) {
    fmt::print("{:>4} of {}  {}\n", count, kCampaigns, what);
    EXPECT_GE(count, 176) << what;
  }
}

}  // namespace
}  // namespace twinvm::test
