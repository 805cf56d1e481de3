// The engine under deterministic simulation. See docs/simulation.md.
#include <gmock/gmock.h>

#include "support/product.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

Outcome simulate(std::uint64_t first, unsigned seeds) {
  const std::filesystem::path folder = std::filesystem::path{twinvm_binary()}.parent_path();
  return run(
      {.arguments = {folder / "tests/simulator", std::to_string(first), std::to_string(seeds)},
       .timeout = 30min});
}

TEST(Simulation, FindsNothingWrongInSomeSeeds) {
  const Outcome outcome = simulate(seed(), 400);
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST(Simulation, GivesTheSameTraceInAnotherProcess) {
  const auto trace = [](std::uint64_t first) {
    const std::string out = simulate(first, 30).out;
    return out.substr(out.rfind("trace"));
  };
  const std::uint64_t first = seed();
  EXPECT_EQ(trace(first), trace(first));
  EXPECT_NE(trace(first), trace(first + 1));
}

TEST(LongSimulation, TakesEveryBranchOfRecovery) {
  const Outcome outcome = simulate(seed(), 10'000);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, testing::Not(HasSubstr("never ran")));
}

}  // namespace
}  // namespace twinvm::test
