// Calls that are answered inside the guest, beside the same calls made by exits.

#include <csignal>
#include <filesystem>

#include "support/eventually.h"
#include "support/experiment.h"
#include "support/seed.h"
#include "system/process/modes.h"
#include "system/replay/recorded.h"

namespace twinvm::test {
namespace {

// Of frequent_calls.c.
constexpr std::uint64_t kRecords = 3000;
constexpr std::size_t kBytesOfOften = 300 * sizeof(std::uint64_t);

using ProcessShortcuts = InEachMode;
IN_EACH_MODE(ProcessShortcuts);

TEST_P(ProcessShortcuts, AreTakenUnlessTurnedOff) {
  const Command command = scenario("frequent_calls", "is_changed");
  EXPECT_EQ(exec(command).out, "jumps = 1 \ndone\n")
      << "is this C library's read() one that area.cpp knows?";
  expect_native(scenario("frequent_calls", "descriptors"), 0, {"--without", "shortcuts"});
  EXPECT_EQ(exec(command, {"--without", "waypoints,shortcuts"}).out, "jumps = 0 \ndone\n");
}

TEST_P(ProcessShortcuts, CannotBeToldFromRealCalls) {
  for (const char* name : {"mixture", "descriptors", "relatives", "mapped", "bad_pointers",
                           "signals", "size_limit", "squatter"}) {
    expect_native(scenario("frequent_calls", name));
  }
}

TEST_P(ProcessShortcuts, LeaveNoClockStandingOrGoingBack) {
  expect_native(scenario("frequent_calls", "clocks"));
}

TEST_P(ProcessShortcuts, LoseNoWriteOfAProgramThatCrashesOrOnlyComputes) {
  EXPECT_EQ(exec(scenario("frequent_calls", "then_crash")).status, 128 + SIGILL);
  EXPECT_EQ(scratch.read("out").size(), kBytesOfOften);
  scratch.write("out", "");
  const Running guest{wrapped(scenario("frequent_calls", "then_spin"))};
  EXPECT_TRUE(eventually([&] { return scratch.read("out").size() == kBytesOfOften; }));
}

TEST_P(ProcessShortcuts, LetNoStoreToASharedFileOvertakeAWrite) {
  scratch.write("index", std::string(4 * kKiB, '\0'));
  scratch.write("out", "");
  Running guest{wrapped(scenario("frequent_calls", "announce"))};
  const Instant deadline = Clock::now() + 60s;
  for (std::uint64_t count = 0; count < kRecords && Clock::now() < deadline;) {
    count = load<std::uint64_t>(bytes_of_text(scratch.read("index")));
    ASSERT_GE(std::filesystem::file_size(scratch / "out"), count * sizeof count);
  }
  EXPECT_EQ(guest.finish().out, "done\n");
}

TEST_P(ProcessShortcuts, LeaveTheRestOfTheInputToTheNextProgram) {
  const std::string text = wordy_text(20 * kKiB, seed());
  scratch.write("in", text);
  Command command = wrapped(scenario("frequent_calls", "some_input"));
  command.arguments.insert(command.arguments.begin(),
                           {"sh", "-c", R"(exec <in; "$@" >&2; cat)", "sh"});
  EXPECT_EQ(run(command).out, text.substr(kBytesOfOften));
}

using LongProcessShortcuts = InEachMode;
IN_EACH_MODE(LongProcessShortcuts);

TEST_P(LongProcessShortcuts, AreNotNeededForTheSameResults) {
  for (const char* name : {"mixture", "relatives", "signals", "clocks"}) {
    expect_native(scenario("frequent_calls", name), 0, {"--without", "all"});
  }
}

using LongReplayingShortcuts = RecordedTest;

TEST_F(LongReplayingShortcuts, GivesTheSameUnderFaults) {
  for (const char* name : {"mixture", "clocks"}) {
    const Command command{.arguments = {guest_program("frequent_calls"), name},
                          .directory = scratch_.path()};
    const Outcome native = run(command);
    const Outcome outcome =
        run(recording_of(command, {"--inject", "reg=rip,bit=40,at=30ms", "--fault-rate", "20",
                                   "--seed", std::to_string(seed())}));
    EXPECT_TRUE(same_outcome(native, outcome)) << name;
    EXPECT_GE(recorded().count("rollbacks"), 1);
    expect_replays(outcome);
  }
}

}  // namespace
}  // namespace twinvm::test
