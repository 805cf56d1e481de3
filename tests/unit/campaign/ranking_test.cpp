#include "tools/campaign/ranking.h"

#include <gmock/gmock.h>

#include "tools/campaign/report/answer.h"
#include "unit/campaign/fixture.h"

namespace twinvm::campaign {
namespace {

using experiment::Candidate;
using testing::ElementsAre;

TEST(CampaignRanks, AreSharedWhereIntervalsMeet) {
  const std::array estimates{Estimate{100, 90, 110}, Estimate{50, 40, 60}, Estimate{38, 30, 45},
                             Estimate{28, 20, 35},   Estimate{5, 1, 9},    Estimate{0, 0, 500}};
  EXPECT_THAT(ranks_of(estimates), ElementsAre(1, 2, 2, 2, 5, 0));
  // The last could be the first.
  EXPECT_THAT(ranks_of(std::array{Estimate{9, 8, 10}, Estimate{5, 4, 6}, Estimate{3, 1, 20}}),
              ElementsAre(1, 1, 1));
}

class CampaignSamples : public StoreTest {
 protected:
  /// Every fault of a candidate fails, unless its name is "harmless".
  Answer settle(const std::string& name, const std::vector<Candidate>& candidates,
                std::uint64_t most) {
    Store store = create(name);
    store.add(candidates);
    for (std::vector<std::uint64_t> numbers;
         !(numbers = next_samples(standings_in(store), most)).empty();) {
      std::vector<Row> rows;
      for (const std::uint64_t number : numbers) {
        const bool fails =
            candidates.at((number - Candidate::kFirstNumber) / Candidate::kSamples).name !=
            "harmless";
        rows.push_back(row(number, fails ? Verdict::sdc : Verdict::masked));
      }
      store.add(rows);
    }
    EXPECT_THAT(numbers_in(store), testing::IsEmpty());
    return {name, name, standings_in(store)};
  }
};

TEST_F(CampaignSamples, GoWhereTheOrderIsInDoubt) {
  const Answer answer = settle("db",
                               {{"far", "global", "", 8, 1e6},
                                {"near", "global", "", 8, 1000},
                                {"nearer", "stack", "", 8, 920},
                                {"harmless", "heap", "", 8, 1e9}},
                               1000);
  const std::vector<Standing>& all = answer.standings;
  EXPECT_THAT((std::array{all[0].rank, all[1].rank, all[2].rank, all[3].rank}),
              ElementsAre(1, 2, 2, 0));
  EXPECT_EQ(all[0].tally.total(), 8);
  EXPECT_GE(all[1].tally.total(), 32);
  EXPECT_EQ(all[3].tally.total(), Candidate::kSamples);
}

TEST_F(CampaignSamples, StopAtTheirLimit) {
  std::uint64_t spent = 0;
  for (const Standing& standing :
       settle("db", std::vector<Candidate>(500, {"many", "heap", "", 8, 10}), 60).standings)
    spent += standing.tally.total();
  EXPECT_EQ(spent, 60);
}

TEST_F(CampaignSamples, AllocationsOfTwoBuildsAreMatchedByTheirLines) {
  const auto site = [](int line, double live) {
    return Candidate{fmt::format("heap of main (a.c:{})", line), "heap",
                     fmt::format("/a.c:{}", line), 8, live};
  };
  std::array builds{settle("plain", {site(1, 1000), site(2, 10)}, 100),
                    settle("hard", {site(1, 10), site(3, 1)}, 100)};
  builds[0].sources["/a.c"] = "grid = malloc(n);\r\n\trhs = malloc(m);";
  builds[1].sources["/a.c"] = "rhs = malloc(m);\n\ngrid = malloc(3 * n);";
  const std::vector<Rivals> rivals = compare_builds(builds);
  ASSERT_EQ(rivals.size(), 3);
  EXPECT_EQ(rivals[0].failures[1].value, 1);
  EXPECT_THAT(rivals[0].change(), testing::HasSubstr("fewer"));
  EXPECT_EQ(rivals[1].change(), "no clear change");
}

}  // namespace
}  // namespace twinvm::campaign
