// Checkpoints in code that never exits, and no divergence without a fault.

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <thread>

#include "backends/nested/host.h"
#include "support/experiment.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

struct Loop {
  const char* kind;
  std::uint64_t count;
};

class EngineLoop : public testing::TestWithParam<Loop> {};

TEST_P(EngineLoop, GetsCheckpoints) {
  // Emulation slows the search for a site more than it slows such loops.
  const std::uint64_t count = GetParam().count / (nested::inside() ? 2 : 1);
  const Command command{{guest_program("loops"), GetParam().kind, std::to_string(count)}};
  Experiment experiment;
  EXPECT_TRUE(same_outcome(run(command), experiment.run(command, {"--interval", "2ms"})));
  EXPECT_GE(experiment.report().count("rendezvous"), nested::inside() ? 1 : 4)
      << experiment.report();
  EXPECT_EQ(experiment.report().count("divergences"), 0) << experiment.events();
}

INSTANTIATE_TEST_SUITE_P(, EngineLoop,
                         testing::Values(Loop{"memory", 300'000'000}, Loop{"xmm", 200'000'000},
                                         Loop{"ymm", 200'000'000}, Loop{"x87", 20'000'000},
                                         Loop{"short", 200'000'000}, Loop{"loop", 400'000'000}),
                         [](const auto& test) { return test.param.kind; });

TEST(EngineRendezvous, StopsInsideOneLongString) {
  const Command command{{guest_program("loops"), "string", scaled(64 * kMiB)}};
  Experiment experiment;
  EXPECT_TRUE(same_outcome(run(command), experiment.run(command, {"--interval", "2ms"})));
  EXPECT_GE(experiment.report().count("rendezvous_in_strings"), 1) << experiment.report();
  EXPECT_EQ(experiment.report().count("divergences"), 0) << experiment.events();
}

TEST(EngineRendezvous, NeverTakesAHalfDoneStoreForItsTarget) {
  const Command command{{guest_program("loops"), "split", "16000"}};
  // The loop is so short that all the checkpoints of a run can fall on exits.
  std::int64_t met = 0;
  for (int runs = 0; runs < 50 && met < 3; ++runs) {
    Experiment experiment;
    EXPECT_TRUE(same_outcome(run(command), experiment.run(command, {"--interval", "1ms"})));
    EXPECT_EQ(experiment.report().count("divergences"), 0) << experiment.events();
    met += experiment.report().count("rendezvous");
  }
  EXPECT_GE(met, 3);
}

TEST(EngineRendezvous, DeliversASignalToAnEndlessLoop) {
  Experiment experiment;
  EXPECT_EQ(experiment.run({{guest_program("loops"), "forever", "100000"}}),
            (Outcome{0, "interrupted\n", ""}));
  EXPECT_GE(experiment.report().count("rendezvous"), 1);
  EXPECT_EQ(experiment.report().count("divergences"), 0) << experiment.events();
}

TEST(EngineRendezvous, WorksOnOneCoreAndSaysWhatIsLost) {
  const Scratch scratch;
  const Command program{{guest_program("victim")}, "work " + scaled(100'000) + "\n"};
  Command command =
      under_exec(program, {"--interval", "10ms", "--report", scratch / "report", "--scrub-rate",
                           "0", "--inject", "mem=state+8,bit=1,at=30ms"});
  command.arguments.insert(command.arguments.begin(),
                           {"taskset", "-c", std::to_string(sched_getcpu())});
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.out, run(program).out);
  EXPECT_NE(outcome.err.find("only one core"), std::string::npos) << outcome;
  EXPECT_EQ(Report{scratch / "report"}.count("rollbacks"), 1);
}

/// Runs real programs in turn, with no fault, until they have had that many checkpoints and
/// waypoints.
void expect_no_divergence(std::int64_t checkpoints, const std::string& interval) {
  std::int64_t late = 0;
  const std::string text = wordy_text(std::stoul(scaled(2 * kMiB)), seed());
  const std::string rounds = scaled(4'000'000);
  const std::vector<Command> commands{
      {{"gzip", "-9"}, text},
      {{"lua5.4", "-e", "t={} for i=1," + rounds + " do t[i%999]=tostring(i%77) end print(#t)"}},
      {{"xz", "-1", "-T1"}, text},
      {{"/usr/bin/python3", "-Sc", "print(sum(len(str(i*i)) for i in range(" + rounds + "//2)))"}},
      {{"sort", "--parallel=1"}, text},
      {{"zstd", "-T2", "-9"}, text},
      {{guest_program("frequent_calls"), "mixture"}},
      {{guest_program("frequent_calls"), "clocks"}}};
  std::vector<Outcome> expected;
  for (std::size_t turn = 0; checkpoints > 0; ++turn) {
    const Command& command = commands[turn % commands.size()];
    Experiment experiment;
    if (turn < commands.size())
      expected.push_back(run({command.arguments, command.input, experiment.scratch().path()}));
    ASSERT_TRUE(same_outcome(expected[turn % commands.size()],
                             experiment.run(command, {"--interval", interval})));
    ASSERT_EQ(experiment.report().count("divergences"), 0) << command.arguments[0] << '\n'
                                                           << experiment.events();
    checkpoints -=
        experiment.report().count("checkpoints") + experiment.report().count("waypoints");
    late += experiment.report().count("late_arrivals");
  }
  fmt::print("the follower was late {} times\n", late);
}

TEST(EngineRendezvous, RealProgramsNeverDiverge) {
  expect_no_divergence(std::stol(scaled(500)), "1ms");
}

/// TWINVM_TEST_CHECKPOINTS asks for another number.
TEST(LongRendezvous, ManyCheckpointsBesideEightBusyProcesses) {
  constexpr int kBusy = 8, kGuests = 4;
  const char* asked = std::getenv("TWINVM_TEST_CHECKPOINTS");
  const std::int64_t checkpoints = asked != nullptr ? std::stol(asked) : 10'000;
  std::deque<Running> load;
  for (int i = 0; i < kBusy; ++i) {
    load.emplace_back(Command{.arguments = {"sha256sum", "/dev/zero"}, .timeout = 24h});
  }
  std::array<std::jthread, kGuests> guests;
  for (int i = 0; i < kGuests; ++i) {
    // With the default interval, most of the meetings are waypoints, and they are further apart.
    guests.at(i) = i % 2 == 0
                       ? std::jthread{expect_no_divergence, checkpoints / kGuests, "1ms"}
                       : std::jthread{expect_no_divergence, checkpoints / kGuests / 2, "auto"};
  }
}

}  // namespace
}  // namespace twinvm::test
