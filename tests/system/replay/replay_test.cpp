#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include "backends/nested/host.h"
#include "storage/state/stream.h"
#include "support/experiment.h"
#include "support/seed.h"
#include "system/replay/recorded.h"

namespace twinvm::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::StartsWith;

class Replaying : public RecordedTest {
 protected:
  static Command debuggee(const std::string& scenario) {
    return {.arguments = {guest_program("debuggee"), scenario}};
  }

  void expect_refusal(const std::string& contents, const std::string& reason) const {
    scratch_.write("recording", contents);
    const Outcome outcome = run(replaying());
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(reason));
    EXPECT_THAT(replayed().text("message"), HasSubstr(reason));
  }
};

TEST_F(Replaying, NeedsNeitherProgramNorInputAndWritesNothing) {
  fs::copy_file("/usr/bin/tee", scratch_ / "tee");
  const Command tee{.arguments = {scratch_ / "tee", scratch_ / "copy", "/no/such/file"},
                    .input = wordy_text(300 * kKiB, seed())};
  const Outcome native = run(tee);
  const Outcome outcome = run(recording_of(tee));
  ASSERT_TRUE(same_outcome(native, outcome));
  EXPECT_EQ(fs::status(recording()).permissions(), fs::perms::owner_read | fs::perms::owner_write);

  fs::remove(scratch_ / "tee");
  fs::remove(scratch_ / "copy");
  expect_replays(outcome);
  EXPECT_FALSE(fs::exists(scratch_ / "copy"));
}

TEST_F(Replaying, RacingThreadsEndAlikeFromEveryCheckpoint) {
  // A fast processor ends the race within 20 ms. An emulated one would take too many checkpoints.
  const std::string interval = nested::inside() ? "20ms" : "2ms";
  const Outcome outcome =
      run(recording_of(debuggee("threads"), {"--cpus", "2", "--interval", interval}));
  ASSERT_THAT(outcome.out, StartsWith("noise "));
  ASSERT_GT(recorded().count("rendezvous"), 0);
  expect_replays(outcome, "--verify-to-end");
}

TEST_F(Replaying, ARunThatWasRolledBackIsItsGoodPart) {
  const Arguments faults{"--interval",   "5ms",
                         "--scrub-rate", "0",
                         "--inject",     "mem=total,bit=9,at=5ms,replica=leader",
                         "--inject",     "mem=total,bit=3,at=10ms,replica=follower"};
  const Outcome outcome = run(recording_of(debuggee(""), faults));
  ASSERT_EQ(outcome.out, run(debuggee("")).out);
  ASSERT_GT(recorded().count("rollbacks"), 0);
  expect_replays(outcome);
}

TEST_F(Replaying, AnInstructionThatWasCuredGivesTheSameNumbers) {
  const Outcome outcome = run(recording_of({{guest_program("generated"), "hidden", "rdrand"}}));
  ASSERT_GT(recorded().count("instructions_rewritten"), 0);
  expect_replays(outcome);
}

TEST_F(Replaying, ASignalComesAtTheSameInstruction) {
  Running running{recording_of(debuggee("spin"))};
  ASSERT_TRUE(running.await("round 0"));
  running.signal(SIGUSR1);
  const Outcome outcome = running.finish();
  ASSERT_EQ(outcome.status, 128 + SIGUSR1);
  EXPECT_TRUE(same_outcome(outcome, run(replaying())));
}

TEST_F(Replaying, PerformanceModeGivesWay) {
  const Outcome outcome =
      run(recording_of({.arguments = {"date", "+%N"}}, {"--mode", "performance"}));
  EXPECT_THAT(outcome.err, HasSubstr("this run is in reliable mode"));
  EXPECT_EQ(recorded().text("mode"), "reliable");
  EXPECT_EQ(run(replaying()).out, outcome.out);
}

TEST_F(Replaying, AKilledRecorderLeavesWhatItHad) {
  Running running{recording_of(debuggee("spin"), {"--interval", "1ms"})};
  ASSERT_TRUE(running.await("round 0"));
  // The last few checkpoints can still be rolled back, and are not written yet.
  for (int growths = 0; growths < 20; ++growths) {
    const auto size = fs::file_size(recording());
    for (const Instant end = Clock::now() + 60s; fs::file_size(recording()) == size;) {
      ASSERT_LT(Clock::now(), end);
      std::this_thread::sleep_for(1ms);
    }
  }
  running.signal(SIGKILL);
  running.finish();

  const Outcome outcome = run(replaying());
  EXPECT_EQ(outcome.status, 125);
  EXPECT_EQ(outcome.out, "round 0 total 0\n");
  EXPECT_THAT(outcome.err, HasSubstr("is truncated; the replay went as far as event"));
}

TEST_F(Replaying, DamageAndNewerFormatsAreRefused) {
  ASSERT_EQ(run(recording_of({.arguments = {"true"}})).status, 0);
  const std::string whole = scratch_.read("recording");
  std::mt19937_64 random{seed()};
  for (const std::size_t at :
       {std::size_t{8}, 8 + random() % (whole.size() - 8), whole.size() - 1}) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    expect_refusal(flipped, "is damaged");
  }
  expect_refusal("#!/bin/sh\nexit 0\n", "is not a recording");

  constexpr std::size_t kVersionAt = 8, kSumAt = 16;
  Bytes newer = copy_of(bytes_of_text(whole));
  store(newer, kVersionAt, kFormatVersion + 1);
  store(newer, kSumAt, checksum(ByteView{newer}.first(kSumAt), 0));
  expect_refusal(std::string{text_of(newer)}, "use a newer one");
}

TEST_F(Replaying, TheFirstDifferingEventIsNamed) {
  ASSERT_EQ(run(recording_of({.arguments = {"echo", "some words"}})).status, 0);
  // The same stream, whole and sealed, but what the guest wrote is not what it will write.
  const Bytes original = read_file(recording());
  state::Reader reader{state::source_of(original), state::Content::recording, "it"};
  Bytes forged;
  state::Writer writer{state::sink_of(forged), state::Content::recording};
  while (auto chunk = reader.next()) {
    const std::size_t at = text_of(chunk->data).find("some words\n");
    if (at != std::string_view::npos) chunk->data[at] = 'S';
    writer.write(chunk->tag, chunk->data);
  }
  writer.finish();
  expect_refusal(std::string{text_of(forged)},
                 "a request to the host: the data of a request differs");
}

TEST_F(Replaying, AFullDiskDoesNotStopTheGuest) {
  const Outcome outcome =
      run(under_exec({.arguments = {"echo", "done"}}, {"--record", "/dev/full"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "done\n");
  EXPECT_THAT(outcome.err, HasSubstr("the recording ends here"));
}

TEST_F(Replaying, ARunThatCannotStartKeepsTheOlderRecording) {
  scratch_.write("recording", "older");
  EXPECT_EQ(run(recording_of({.arguments = {"/no/such/program"}})).status, 127);
  EXPECT_EQ(scratch_.read("recording"), "older");
}

using BootReplaying = RecordedTest;

TEST_F(BootReplaying, SeveralProcessorsStartAlike) {
  const Outcome outcome = run(booting("smp", {"--cpus", "4", "--record", recording()}));
  ASSERT_EQ(outcome.out, "sum of ids 6\n");
  expect_replays(outcome);
}

using LongBootReplaying = RecordedTest;

TEST_F(LongBootReplaying, InterruptsComeAtTheSameInstructions) {
  const Outcome outcome = run(booting("timer", {"--record", recording()}));
  ASSERT_EQ(outcome.out, "ticks 10\nearly 0\n");
  expect_replays(outcome);
}

}  // namespace
}  // namespace twinvm::test
