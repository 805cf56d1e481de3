#include "tools/campaign/runner.h"

#include <set>

#include "unit/campaign/fixture.h"

namespace twinvm::campaign {
namespace {

class CampaignRunner : public StoreTest {
 protected:
  /// Of the faults in registers half are sdc, and of those in memory none.
  bool run(Store& store, Goal goal, unsigned jobs = 1) {
    goal.mode = Mode::performance;
    stop_ = false;
    const Bench bench = [this](std::uint64_t number) {
      ++runs_;
      before_(number);
      return row(number, number % 4 == 0 ? Verdict::sdc : Verdict::masked);
    };
    return run_experiments(store, goal,
                           {.targets = 2,
                            .point_of = [](std::uint64_t number) { return number * 37 % 101; },
                            .jobs = jobs,
                            .make_bench = [&](unsigned) { return Bench{bench}; }},
                           stop_);
  }

  std::function<void(std::uint64_t)> before_ = [](std::uint64_t) {};
  std::atomic<int> runs_ = 0;
  std::atomic<bool> stop_;
};

TEST_F(CampaignRunner, RunsOnlyWhatIsMissing) {
  Store store = create("db");
  before_ = [&](std::uint64_t) { stop_ = true; };
  EXPECT_FALSE(run(store, {.experiments = 700}, 2));
  EXPECT_LT(runs_, 700);
  before_ = [](std::uint64_t) {};
  EXPECT_TRUE(run(store, {.experiments = 700}));
  EXPECT_TRUE(run(store, {.experiments = 800}, 3));
  EXPECT_EQ(runs_, 800);
  EXPECT_EQ(numbers_in(store).size(), 800);
}

TEST_F(CampaignRunner, KeepsWhatWasDoneBeforeAFailure) {
  Store store = create("db");
  before_ = [&](std::uint64_t) {
    if (runs_ == 10) fail("the host is on fire");
  };
  EXPECT_EQ(refusal([&] { run(store, {.experiments = 100}); }), "the host is on fire");
  EXPECT_EQ(numbers_in(store).size(), 9);
}

TEST_F(CampaignRunner, StopsAtAMarginWhateverTheJobsAndTheLimit) {
  // A share of one half takes 597 trials to be known to 4%, and there are two targets.
  Store one = create("one");
  Store three = create("three");
  run(one, {.margin = 0.04});
  run(three, {.experiments = 100'000, .margin = 0.04}, 3);
  EXPECT_EQ(numbers_in(one).size(), 1500);
  EXPECT_EQ(numbers_in(three), numbers_in(one));
}

TEST(CampaignShard, PartsAreEvenAndEachHasEveryTarget) {
  constexpr std::size_t kTargets = 2;
  for (const std::uint64_t count : {1, 2, 3, 4, 6}) {
    std::multiset<std::uint64_t> all;
    for (std::uint64_t index = 1; index <= count; ++index) {
      const Shard shard = parse_shard(fmt::format("{}/{}", index, count));
      std::array<std::uint64_t, kTargets> by_target{};
      for (std::uint64_t number = 0; number < 120; ++number) {
        if (!shard.has(number, kTargets)) continue;
        all.insert(number);
        ++by_target.at(number % kTargets);
      }
      EXPECT_THAT(by_target, testing::Each(60 / count));
    }
    EXPECT_EQ(std::set(all.begin(), all.end()).size(), 120);
  }
  for (const char* text : {"", "1", "3/2", "0/0", "-1/2", "a/b"}) {
    EXPECT_THROW(parse_shard(text), Error) << text;
  }
}

TEST(CampaignMargin, IsAShareOrAPercentage) {
  EXPECT_DOUBLE_EQ(parse_margin("0.01"), 0.01);
  EXPECT_DOUBLE_EQ(parse_margin("2.5 %"), 0.025);
  for (const char* text : {"", "0", "1", "nan", "-1%", "0,01", "1pc"}) {
    EXPECT_THROW(parse_margin(text), Error) << text;
  }
}

}  // namespace
}  // namespace twinvm::campaign
