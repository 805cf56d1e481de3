#include "tools/campaign/report/report.h"

#include <random>

#include "support/product.h"
#include "support/seed.h"
#include "tools/campaign/text.h"
#include "unit/campaign/fixture.h"

namespace twinvm::campaign {
namespace {

using testing::HasSubstr;
using testing::Not;

// The bounds solve (p - hits / trials)^2 = z^2 p (1 - p) / trials.
TEST(CampaignStatistics, WilsonIntervalsHaveTheRightBounds) {
  EXPECT_NEAR(wilson(81, 263).low, 0.2553, 1e-4);
  EXPECT_NEAR(wilson(81, 263).high, 0.3662, 1e-4);
  EXPECT_NEAR(wilson(1, 29).low, 0.0061, 1e-4);
  EXPECT_EQ(wilson(0, 20).low, 0);
  EXPECT_NEAR(wilson(0, 20).high, 0.1611, 1e-4);
}

TEST(CampaignStatistics, TheIntervalOfASumCoversItsValue) {
  constexpr int kCampaigns = 2000;
  std::mt19937_64 random{test::seed()};
  const auto estimate = [&](double share, double space) {
    return wilson(std::binomial_distribution{500, share}(random), 500) * space;
  };
  int covered = 0;
  for (int i = 0; i < kCampaigns; ++i) {
    const Estimate sum = sum_of(std::array{estimate(0.3, 100), estimate(0.02, 1000)});
    covered += sum.low <= 50 && 50 <= sum.high ? 1 : 0;
  }
  EXPECT_NEAR(covered, kConfidence * kCampaigns, 0.03 * kCampaigns);
}

TEST(CampaignText, IsMadePrintableOnce) {
  const std::string text = printable("größe\n\x1b[2J\xc2\x9b\xff\xed\xa0\x80\xe2\x82");
  EXPECT_EQ(text, R"(größe\n\x1b[2J\xc2\x9b\xff\xed\xa0\x80\xe2\x82)");
  EXPECT_EQ(printable(text), text);
}

class CampaignReport : public StoreTest {
 protected:
  /// Of 100 faults in registers 50 fail, and of 100 in memory 1.
  static void fill(Store& store, Mode mode, std::uint64_t first = 0) {
    std::vector<Row> rows;
    for (std::uint64_t n = first; n < first + 200; ++n) {
      rows.push_back(row(n,
                         n % 4 == 0       ? Verdict::crash
                         : n == first + 1 ? Verdict::sdc
                                          : Verdict::masked,
                         mode));
    }
    store.add(rows);
  }
};

TEST_F(CampaignReport, WeighsEachTargetByItsSpaceAndAPairTwice) {
  Store store = create("db");
  for (const Mode mode : kModes) fill(store, mode);
  const Summary summary = summarise({&store, 1});
  EXPECT_DOUBLE_EQ(summary.variants.at(0).extrapolate_failures(Unit::bit_seconds).value, 10'500);
  EXPECT_DOUBLE_EQ(summary.variants.at(1).extrapolate_failures(Unit::bit_seconds).value, 21'000);
  EXPECT_DOUBLE_EQ(summary.variants.at(0).extrapolate(Unit::bit_seconds, Verdict::crash).value,
                   500);
  EXPECT_THAT(summary.notes, testing::IsEmpty());
  EXPECT_THAT(as_table(summary), HasSubstr("10.5k ("));
}

TEST_F(CampaignReport, SaysWhenItPoolsGoldenRunsOrLacksExperiments) {
  Store whole = create("whole", "one", 1s);
  Store shard = create("shard", "another", 3s);
  fill(whole, Mode::performance);
  fill(shard, Mode::performance, 400);
  whole.merge(shard);
  const Summary summary = summarise({&whole, 1});
  EXPECT_DOUBLE_EQ(summary.variants.at(0).strata.at(0).space(), 2000);
  EXPECT_THAT(summary.notes, testing::ElementsAre(HasSubstr("lacks 200 of its first 600"),
                                                  HasSubstr("pools 2 golden runs")));
}

// A real campaign, without the bytes of its golden run. Never make it anew: add one for each
// format.
TEST_F(CampaignReport, ReadsFormat1) {
  std::filesystem::copy(test::source_path("tests/data/campaign/format-1.db"), scratch_ / "old");
  const Store store = Store::open(scratch_ / "old");
  const Summary summary = summarise({&store, 1});
  EXPECT_THAT(store.definition().model.targets,
              testing::ElementsAre("general", "symbol:quarter_live"));
  EXPECT_EQ(store.definition().model.scope, "machine");
  EXPECT_EQ(summary.variants.at(0).tally.count(Verdict::sdc), 4);
  EXPECT_NEAR(summary.variants.at(0).extrapolate_failures(Unit::bit_seconds).value, 180.8, 0.1);
  EXPECT_EQ(summary.variants.at(1).tally.count(Verdict::recovered), 16);
  EXPECT_THAT(as_html(summary), HasSubstr("<code>quarter_live</code>"));
}

TEST_F(CampaignReport, MigratesFormat1WhenExperimentsAreAdded) {
  std::filesystem::copy(test::source_path("tests/data/campaign/format-1.db"), scratch_ / "old");
  std::array rows{row(1000, Verdict::sdc)};
  rows[0].golden = Store::open(scratch_ / "old").golden_runs().front().id;
  rows[0].result.target = "general";
  rows[0].result.occupant = Occupant{7, "gzip"};
  EXPECT_EQ(Store::open(scratch_ / "old", Store::Access::write).add(rows), 1);

  const Store store = Store::open(scratch_ / "old");
  EXPECT_EQ(store.row(Mode::performance, 1000).value().result.occupant.value().program, "gzip");
  const Summary summary = summarise({&store, 1});
  EXPECT_EQ(summary.variants.at(0).tally.count(Verdict::sdc), 5);
  EXPECT_EQ(summary.variants.at(1).tally.count(Verdict::recovered), 16);
}

TEST_F(CampaignReport, KeepsTextFromBecomingMarkupOrAFormula) {
  const std::string hostile = " =1+1,\"</title><script>{}\x1b";
  definition_.subject.command = {hostile};
  Store store = create("<b>.db");
  std::array rows{row(0, Verdict::sdc), row(1, Verdict::sdc)};
  rows[0].result.place = rows[1].output = rows[1].result.detail = hostile;
  rows[0].result.bits = {1};
  rows[1].result.address = VirtualAddress{1};
  rows[1].result.data = rows[1].result.code = {hostile, hostile, hostile, hostile};
  store.add(rows);
  const Summary summary = summarise({&store, 1});
  EXPECT_THAT(as_html(summary), HasSubstr("&#60;script&#62;{}"));
  EXPECT_THAT(as_html(summary), Not(testing::ContainsRegex("<script|<b>\\.db|,\"")));
  std::string csv;
  write_csv({&store, 1}, [&](std::string_view text) { csv += text; });
  EXPECT_THAT(csv, HasSubstr(R"(,"' =1+1,""</title><script>{}\x1b",)"));
  EXPECT_THAT(csv, Not(testing::ContainsRegex(",\"? *=")));
  EXPECT_THAT(as_table(summary), Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace twinvm::campaign
