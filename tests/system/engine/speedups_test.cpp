// Each of the engine's speed-ups, on and off, with a fault and without.

#include <gmock/gmock.h>

#include "support/experiment.h"

namespace twinvm::test {
namespace {

class EngineSpeedups : public testing::TestWithParam<bool> {
 protected:
  /// Checks that `counter` is above zero just if the speed-up is on.
  static void expect_right(const Command& command, const char* speedup, const char* counter,
                           Arguments options, const std::string& moment) {
    const Outcome native = run(command);
    if (!GetParam()) options.insert(options.end(), {"--without", speedup});
    Experiment experiment;
    EXPECT_TRUE(same_outcome(native, experiment.run(command, options)));
    EXPECT_EQ(experiment.report().count("divergences"), 0);
    EXPECT_EQ(experiment.report().count(counter) > 0, GetParam()) << experiment.report();

    options.insert(options.end(), {"--inject", "reg=rip,bit=40,replica=follower,at=" + moment});
    EXPECT_TRUE(same_outcome(native, experiment.run(command, options)));
    EXPECT_EQ(experiment.report().count("faults_injected"), 1);
    EXPECT_GE(experiment.report().count("rollbacks"), 1);
  }
};

INSTANTIATE_TEST_SUITE_P(, EngineSpeedups, testing::Bool(),
                         [](const auto& test) { return test.param ? "on" : "off"; });

TEST_P(EngineSpeedups, WaypointsInAnInterpreter) {
  expect_right({{"lua5.4", "-e",
                 "x=1 for i=1," + scaled(30'000'000) + " do x=(x*31+i)%1000003 end print(x)"}},
               "waypoints", "waypoints", {}, "100ms");
}

TEST_P(EngineSpeedups, LendingOfMuchMemory) {
  expect_right(
      {{"lua5.4", "-e", "t={} for i=1,3 do t[i]=('x'..i):rep(2e7) end print(#t[2], t[3]:sub(-9))"}},
      "lending", "checkpoints_lent", {}, "50ms");
}

TEST(EngineWithout, RefusesAnUnknownName) {
  const Outcome outcome = run(under_exec({{"true"}}, {"--without", "waypoints,haste"}));
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, testing::HasSubstr("'haste' is not a speed-up"));
}

}  // namespace
}  // namespace twinvm::test
