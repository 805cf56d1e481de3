// Blaming and draining cores, stalls, and outvoting.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <csignal>
#include <deque>
#include <random>
#include <thread>

#include "base/cores.h"
#include "support/events.h"
#include "support/experiment.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

Command long_work(std::uint64_t rounds = 300'000) {
  return {{guest_program("victim")}, "work " + scaled(rounds) + "\n"};
}

/// Runs under TwinVM, and expects the native output.
void run_right(Experiment& experiment, const Command& command, const Arguments& options) {
  Outcome outcome = experiment.run(command, options);
  outcome.err = without_own_lines(outcome.err);
  EXPECT_TRUE(same_outcome(run(command), outcome));
}

void drain_a_defective_core(std::uint64_t seed) {
  const std::vector<unsigned> cores = usable_cores();
  const std::string bad = std::to_string(cores[seed % 2]);
  Experiment experiment;
  const Command command = long_work(500'000);
  const Outcome outcome =
      experiment.run(command, {"--interval", "10ms", "--seed", std::to_string(seed), "--inject",
                               fmt::format("core={},every=3ms", bad)});
  EXPECT_EQ(outcome.out, run(command).out);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("core " + bad + " keeps failing"));
  const std::string events = experiment.events();
  EXPECT_TRUE(has_error(events, "recoverable", "core", "rolled_back", {{"name", bad}}));
  EXPECT_EQ(count_events(events, {{"part", "core"}}),
            count_events(events, {{"part", "core"}, {"name", bad}}))
      << events;
  EXPECT_EQ(count_events(events, {{"event", "removal"}, {"action", "drained"}}), 1);
}

class RasCores : public testing::Test {
 protected:
  void SetUp() override {
    if (usable_cores().size() != 2) GTEST_SKIP() << "it needs just two cores; use taskset";
  }
};
using LongRasCores = RasCores;

TEST_F(RasCores, ADefectiveOneIsBlamedAndDrained) { drain_a_defective_core(seed()); }

TEST_F(LongRasCores, TheRightOneIsBlamedTwentyTimesOfTwenty) {
  const std::uint64_t first = seed();
  for (std::uint64_t i = 0; i < 20; ++i) drain_a_defective_core(first + i);
}

class RasReplica : public testing::TestWithParam<std::string> {
 protected:
  std::string was_wrong() const { return "the " + GetParam() + " was wrong"; }

  /// With no patrol, which would mend a flip that lands right at a checkpoint.
  static Arguments flip_in_live_data(const std::string& replicas, const std::string& at) {
    const std::string fault = "mem=state+8,bit=7,at=" + at + ",replica=" + GetParam();
    return {"--replicas", replicas, "--interval", "20ms", "--scrub-rate", "0", "--inject", fault};
  }

  Experiment experiment_;
};

INSTANTIATE_TEST_SUITE_P(, RasReplica, testing::Values("leader", "follower"),
                         [](const auto& test) { return test.param; });

TEST_P(RasReplica, RunningAStepAgainShowsWhichWasWrong) {
  run_right(experiment_, long_work(), flip_in_live_data("2", "120ms"));
  EXPECT_TRUE(has_error(experiment_.events(), "recoverable", "core", "rolled_back",
                        {{"detail", was_wrong()}}));
  EXPECT_GT(experiment_.report().number("work_lost_seconds"), 0);
}

TEST_P(RasReplica, OneThatStallsIsRecovered) {
  run_right(experiment_, long_work(),
            {"--interval", "20ms", "--inject", "error=stall,at=120ms,replica=" + GetParam()});
  EXPECT_TRUE(has_error(experiment_.events(), "recoverable", "core", "rolled_back",
                        {{"detector", "watchdog"}, {"detail", was_wrong()}}));
}

class RasVote : public RasReplica {
 protected:
  void expect_outvoted(std::int64_t times) {
    const Report report = experiment_.report();
    EXPECT_EQ(report.count("outvoted"), times) << experiment_.events();
    EXPECT_EQ(report.count("rollbacks"), 0) << experiment_.events();
    EXPECT_EQ(count_events(experiment_.events(), {{"outvoted", GetParam()}}), times);
    EXPECT_TRUE(has_error(experiment_.events(), "corrected", "core", "outvoted",
                          {{"detail", was_wrong()}}));
  }
};

INSTANTIATE_TEST_SUITE_P(, RasVote, testing::Values("leader", "follower", "witness"),
                         [](const auto& test) { return test.param; });

TEST_P(RasVote, InCodeThatNeverExits) {
  run_right(experiment_, long_work(), flip_in_live_data("3", "200ms"));
  expect_outvoted(1);
}

TEST_P(RasVote, AtAnExitAndInARequest) {
  const Command command{{guest_program("victim")}, "save\nsave\nwork 5\n"};
  Running& guest = experiment_.start({command.arguments},
                                     {"--replicas", "3", "--interval", "1h", "--scrub-rate", "0"});
  ASSERT_TRUE(guest.await("ready\n"));
  std::size_t votes = 0;
  for (const std::string place : {"path+6", "message_length"}) {
    experiment_.inject("mem=" + place + ",bit=1,replica=" + GetParam());
    guest.send("save\n");
    ASSERT_TRUE(guest.await("saved"));
    ASSERT_TRUE(await_events(experiment_.scratch() / "events", {{"action", "outvoted"}}, ++votes));
  }
  guest.send("work 5\n");
  const Scratch elsewhere;
  EXPECT_EQ(guest.finish().out, run({command.arguments, command.input, elsewhere.path()}).out);
  EXPECT_EQ(experiment_.scratch().read("saved-a"), elsewhere.read("saved-a"));
  EXPECT_EQ(experiment_.report().count("outvoted"), 2);
  EXPECT_EQ(experiment_.report().count("rollbacks"), 0);
}

TEST(RasVotes, ThreeReplicasSurviveARainOfFaults) {
  Experiment experiment;
  run_right(experiment, {{"gzip", "-9"}, wordy_text(std::stoul(scaled(3 * kMiB)), seed())},
            {"--replicas", "3", "--interval", "20ms", "--fault-rate", "60", "--seed",
             std::to_string(seed())});
  EXPECT_GE(experiment.report().count("divergences"), 1);
}

TEST(LongRasInterval, AutoShrinksWhenFaultsAreFrequent) {
  const auto interval = [](const char* rate) {
    Experiment experiment;
    run_right(experiment, long_work(),
              {"--interval", "auto", "--fault-rate", rate, "--seed", std::to_string(seed())});
    return experiment.report().number("interval_ms");
  };
  EXPECT_LT(interval("100"), interval("0"));
}

TEST(LongRasPatience, TwoMinutesOfLoadAndStopsRaiseNoAlarm) {
  std::mt19937_64 random{seed()};
  std::deque<Running> load;
  for (std::size_t i = 0; i < 2 * usable_cores().size(); ++i) {
    load.emplace_back(Command{.arguments = {"sha256sum", "/dev/zero"}, .timeout = 1h});
  }
  const std::array<Command, 2> commands{
      {long_work(1'000'000), {{"sh", "-c", "i=0; while [ $i -lt 400000 ]; do i=$((i+1)); done"}}}};
  const std::array expected{run(commands[0]), run(commands[1])};
  for (const Instant end = Clock::now() + 2min; Clock::now() < end;) {
    const std::size_t which = random() % commands.size();
    Experiment experiment;
    Running& guest = experiment.start(commands.at(which));
    ASSERT_TRUE(guest.flush());
    for (int i = 0; i < 5; ++i) {
      guest.signal(SIGSTOP);
      std::this_thread::sleep_for(1ms * (random() % 700));
      guest.signal(SIGCONT);
      std::this_thread::sleep_for(1ms * (random() % 700));
    }
    ASSERT_TRUE(same_outcome(expected.at(which), guest.finish()));
    ASSERT_EQ(experiment.events(), "");
  }
}

}  // namespace
}  // namespace twinvm::test
