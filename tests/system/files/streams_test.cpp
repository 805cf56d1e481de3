// Inherited descriptors, and peers that are slow, full, stuck or gone.

#include <gmock/gmock.h>

#include <csignal>

#include "settings.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class Streams : public testing::TestWithParam<std::string> {
 protected:
  Command as_guest(const std::string& text) const { return script(text, scratch_, GetParam()); }

  testing::AssertionResult is_as_native(const std::string& text) const {
    const Scratch other;
    return same_outcome(run(script(text, other, "native")), run(as_guest(text)));
  }

  Scratch scratch_;
};

TEST_P(Streams, OffsetsAreSharedWithOtherProcesses) {
  EXPECT_TRUE(is_as_native("seq 9 >in; { run head -n 2; echo then; cat; } <in"));
  EXPECT_TRUE(is_as_native(
      "{ echo a; run sh -c 'echo b; echo c >&2; echo d'; echo e; } >out 2>&1; cat out"));
}

TEST_P(Streams, ClosedStandardDescriptorsStayClosed) {
  EXPECT_TRUE(is_as_native("run cat <&-"));
  EXPECT_TRUE(is_as_native("run seq 3 >&-"));
  EXPECT_TRUE(is_as_native("run ls /proc/self/fd <&- 2>&- 7</dev/null"));
}

TEST_P(Streams, ClosingStandardOutputClosesThePipe) {
  // The guest waits for its reader, which answers only after the end of the file.
  const Outcome outcome =
      run(as_guest("mkfifo out back; { cat out; echo seen >back; } & exec \"$@\" "
                   "sh -c 'echo a; echo b; exec >&-; read word <back; echo $word >&2' >out"));
  EXPECT_EQ(outcome, (Outcome{0, "a\nb\n", "seen\n"}));
}

TEST_P(Streams, ASlowWriterLosesNoInput) {
  Command command = as_guest("run cat");
  command.input = random_bytes(100'000, seed());
  command.input_pause = 5ms;
  EXPECT_TRUE(same_outcome({0, command.input}, run(command)));
}

TEST_P(Streams, ASlowReaderGetsMoreThanTheQueueHolds) {
  EXPECT_TRUE(is_as_native("run seq 2000000 | { sleep 0.5; cksum; }"));
}

TEST_P(Streams, AClosedPipeEndsTheGuestWithItsSignal) {
  const Outcome outcome = run(as_guest("run yes | head -n 1"));
  EXPECT_EQ(outcome.status, 128 + SIGPIPE);
  EXPECT_EQ(outcome.out, "y\n");
}

TEST_P(Streams, AFullDeviceGivesTheProgramsOwnError) {
  EXPECT_TRUE(is_as_native("run seq 100000 >/dev/full"));
}

TEST_P(Streams, AFileThatCannotGrowNeverEndsInSuccess) {
  // A small limit would also rule out the direct back end.
  const Outcome outcome = run(as_guest(R"(ulimit -f $((1 << 30)); trap '' XFSZ
      truncate -s $(((1 << 40) - 1024)) big; trap 'tail -c 1024 big >out' EXIT
      run perl -e 'syswrite STDOUT, "a" x 1024; syswrite STDOUT, "b" or die "$!\n"' >>big)"));
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("File too large"));
  EXPECT_EQ(scratch_.read("out"), std::string(1024, 'a'));
}

TEST_P(Streams, AFullDiskIsReported) {
  const std::string on_small_disk =
      "unshare -rm sh -c 'mount -t tmpfs -o size=64k small \"$PWD\" && cd \"$PWD\" && exec \"$@\"' "
      "sh ";
  if (run(as_guest(on_small_disk + "true")).status != 0) {
    GTEST_SKIP() << "a tmpfs cannot be mounted in a private namespace here";
  }
  const Outcome outcome =
      run(as_guest(on_small_disk + "\"$@\" dd if=/dev/zero of=big bs=4k count=20"));
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("No space left on device"));
}

TEST_P(Streams, ASignalEndsAGuestWhoseReaderIsStuck) {
  Running running{as_guest(
      "mkfifo stuck; exec 3<>stuck; exec \"$@\" perl -e '$| = 1; print \"x\"; print \"x\" x 60000; "
      "warn \"writing\\n\"; print \"x\" x 100000; mkdir \"next\"; sleep 100' >stuck")};
  ASSERT_TRUE(running.await_error("writing"));
  running.signal(SIGTERM);
  EXPECT_EQ(running.wait().status, 128 + SIGTERM);
}

TEST_P(Streams, ALockIsAwaited) {
  Running running{as_guest(R"(exec 3>lock; flock 3; { read; flock -u 3; } <&0 &
      run perl -e '$| = 1; open F, "lock"; print flock(F, 6) + 0, "\n"; print flock(F, 2)')")};
  ASSERT_TRUE(running.await("0\n"));
  running.send("release\n");
  EXPECT_EQ(running.finish(), (Outcome{0, "0\n1"}));
}

TEST_P(Streams, ATerminalIsTheGuestsOwn) {
  Command command = as_guest("stty rows 33 cols 77; run stty -echo size; run wc -l; stty -a");
  command.terminal = true;
  Running running{command};
  ASSERT_TRUE(running.await("33 77"));
  running.send("one\ntwo\n\x04");
  const Outcome outcome = running.wait();
  EXPECT_THAT(outcome.out, HasSubstr("2\r\nspeed"));
  EXPECT_THAT(outcome.out, HasSubstr(" -echo "));
}

INSTANTIATE_TEST_SUITE_P(Each, Streams, testing::Values("performance", "reliable"),
                         [](const auto& test) { return test.param; });

TEST(OverlaidStreams, OnlyStandardOutputAndErrorReachTheirFiles) {
  const Scratch scratch;
  scratch.write("out", "earlier\n");
  scratch.write("other", "kept\n");
  const Outcome outcome =
      run(script("run sh -c 'echo a; echo b >/dev/stdout; echo gone >&3; read x <other; echo $x' "
                 ">>out 3<>other",
                 scratch, "overlay"));
  EXPECT_EQ(outcome, Outcome{});
  EXPECT_EQ(scratch.read("out"), "earlier\na\nb\ngone\n");
  EXPECT_EQ(scratch.read("other"), "kept\n");
}

}  // namespace
}  // namespace twinvm::test
