#include <fcntl.h>

#include <thread>

#include "system/boot/boot.h"
#include "system/durable/script.h"

namespace twinvm::test {
namespace {

class EveryDescriptor : public ScriptTest, public testing::WithParamInterface<std::string> {
 protected:
  static constexpr const char* kInherited = "3<letters 4<letters 5<&3";

  Command program() const {
    work_.write("letters", "abcdef");
    return twinvm({"exec", "--checkpoint-dir", saves(), "--save-every", "1h", "--mode", GetParam(),
                   "--", guest_program("descriptors_kept")},
                  kInherited);
  }

  static std::string native() {
    const Scratch folder;
    folder.write("letters", "abcdef");
    return run({.arguments = {"sh", "-c", std::string{"\"$0\" "} + kInherited,
                              guest_program("descriptors_kept")},
                .input = "\n",
                .directory = folder.path()})
        .out;
  }
};
INSTANTIATE_TEST_SUITE_P(, EveryDescriptor, both_modes(), parameter_name);

TEST_P(EveryDescriptor, IsAsItWasAfterTwoResumes) {
  suspend(program());
  Running second{resume({"--paused"})};
  while (ctl({"checkpoint"}).status != 0) std::this_thread::sleep_for(5ms);
  kill(second);
  const Outcome outcome = go_on();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, native());
  // The guest has emptied its FIFOs since, but only of what the checkpoint has.
  EXPECT_EQ(go_on({"--again"}).out, native());
}

using LostDescriptor = ScriptTest;
using LongLostDescriptor = ScriptTest;

TEST_F(LostDescriptor, AFifoWhoseWriterHasGoneIsRefused) {
  shell("mkfifo fifo");
  Fd writer = open_file(in_work("fifo"), O_RDWR);
  suspend(script("open F, 'fifo'; stop; print <F>"));
  writer = {};
  expect_refusal(go_on(), "has lost its writer");
}

TEST_F(LostDescriptor, WhatAFifoGaveAfterTheCheckpointIsNotSkipped) {
  shell("mkfifo fifo");
  const Fd writer = open_file(in_work("fifo"), O_RDWR);
  Running running{script("open F, 'fifo'; stop; sysread F, $job, 3; stop; print $job")};
  ASSERT_TRUE(running.await_error("ready\n"));
  ASSERT_EQ(ctl({"checkpoint"}).status, 0);
  write_all(writer.get(), bytes_of_text("onetwo"), "fifo");
  run_on(running);
  kill(running);
  expect_refusal(go_on(), "cannot be read again");
}

TEST_F(LongLostDescriptor, AFileThatHasOnlyAnUnknownNameIsNotWrittenAsACopy) {
  shell("echo old >one; ln one other");
  suspend(script("open F, '+<one'; unlink 'one'; stop; syswrite F, 'new'"));
  expect_refusal(go_on(), "cannot be opened again");
}

TEST_F(LostDescriptor, AnInheritedOneEndsTheRunOnlyWhenItIsUsed) {
  suspend(script("stop; print 'so far'; open F, '<&=3'; sysread F, $x, 1; print 'wrong'", "3<&0"));
  const Outcome outcome = go_on();
  expect_refusal(outcome, "descriptor 3");
  EXPECT_EQ(outcome.out, "so far");
}

TEST_F(LongLostDescriptor, ADirectoryThatWouldGoOnWithOtherEntriesIsRefused) {
  // More than the C library reads at once.
  shell("mkdir d; cd d; seq -f '%0200g' 300 | xargs touch");
  suspend(script("opendir D, 'd'; readdir D; stop; print scalar(() = readdir D)"));
  shell("mv d was; mkdir d");
  expect_refusal(go_on(), "was reading the directory");
  shell("rmdir d; mv was d");
  EXPECT_EQ(go_on().out, "301");
}

TEST_F(LongLostDescriptor, ADirectoryOfAnOverlayGoesOnWithTheEntriesThatItHad) {
  shell("mkdir d; touch d/m");
  suspend(script("opendir D, 'd'; readdir D; mkdir 'd/a'; stop; print scalar(() = readdir D)", "",
                 {"--overlay"}));
  EXPECT_EQ(go_on().out, "2");
}

class PipedInput : public ScriptTest {
 protected:
  void suspend_after(const std::string& input) const {
    Running running{
        script("sysread STDIN, $x, 12; syswrite STDERR, qq(ready\\n);"
               "select undef, undef, undef, .01 until -e 'go'; print $x, <STDIN>")};
    running.send(input);
    suspend(running);
    work_.write("go", "");
  }
};

TEST_F(PipedInput, MustGoOnWithTheBytesThatWereWaiting) {
  suspend_after("first part, second");
  expect_refusal(go_on({}, "", "first part, second part"), "tail -c +13");
  expect_refusal(go_on({}, "", ""), "tail -c +13");
  expect_refusal(go_on({}, "</dev/null"), "after its first 12 bytes");
  EXPECT_EQ(go_on({}, "", "second part").out, "first part, second part");
}

TEST_F(PipedInput, MayStartAllOverAgainOnlyIfThatIsAccepted) {
  suspend_after("first part, ");
  expect_refusal(go_on({}, "", "first part, more"), "tail -c +13");
  EXPECT_EQ(go_on({"--accept-changed", "-"}, "", "first part, more").out,
            "first part, first part, more");
}

TEST_F(PipedInput, WhoseWriterHadFinishedIsInTheCheckpoint) {
  Running running{
      script("syswrite STDERR, qq(ready\\n);"
             "select undef, undef, undef, .01 until -e 'go'; print <STDIN>")};
  running.send("all of it");
  running.close_input();
  ASSERT_TRUE(running.await_error("ready\n"));
  ASSERT_EQ(ctl({"checkpoint"}).status, 0);
  kill(running);
  work_.write("go", "");
  EXPECT_EQ(go_on({}, "</dev/null").out, "all of it");
}

TEST_F(LongLostDescriptor, ANewTerminalGetsTheModesThatTheGuestHadSet) {
  Command first = script(
      "use POSIX; $t = POSIX::Termios->new; $t->getattr(0); $t->setlflag($t->getlflag & ~ECHO);"
      "$t->setattr(0); stop; $t->getattr(0); print 'echo ', $t->getlflag & ECHO");
  first.terminal = true;
  Running running{first};
  ASSERT_TRUE(running.await("ready"));
  running.signal(SIGTERM);
  ASSERT_EQ(running.wait().status, 128 + SIGTERM);
  Command second = resume();
  second.terminal = true;
  second.input = "\n";
  EXPECT_THAT(run(second).out, testing::HasSubstr("echo 0"));
}

}  // namespace
}  // namespace twinvm::test
