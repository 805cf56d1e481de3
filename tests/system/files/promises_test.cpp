// What flags, locks and limits promise about files and streams.

#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "settings.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

using FilePromises = InEachMode;
IN_EACH_MODE(FilePromises);

TEST_P(FilePromises, RecordLocksGoWithACloseAndNothingElse) {
  expect_native(scenario("file_promises", "locks"));
  expect_native(scenario("file_promises", "locks"), 0, {"--overlay"});
}

TEST(FileLocks, OnAnInheritedDescriptorOutlastAResume) {
  const Scratch scratch;
  const auto twinvm = [&](const std::string& words) {
    return Command{.arguments = {"sh", "-c", "exec \"$0\" " + words + " 9<>file", twinvm_binary()},
                   .directory = scratch.path()};
  };
  Running first{twinvm("exec --checkpoint-dir saves -- " + guest_program("file_promises") +
                       " locks_over_a_pause")};
  ASSERT_TRUE(first.await("lock(9) = 0"));
  first.signal(SIGTERM);
  first.wait();
  const Outcome outcome = run(twinvm("resume saves"));
  EXPECT_EQ(outcome.out, "is_locked(9) = 1 \ndone\n") << outcome;
}

TEST(FileSystems, AreAllCoveredBySync) {
  const Scratch scratch;
  // The call is only seen. Making it could take long on a busy host.
  const Arguments trace{
      "strace", "-f", "-e", "trace=sync", "-e", "inject=sync:retval=0", "-o", scratch / "trace"};
  const auto traced = [&](Command command) {
    command.arguments.insert(command.arguments.begin(), trace.begin(), trace.end());
    command.arguments.insert(command.arguments.begin(), "env");
    return run(command).status;
  };
  if (traced({.arguments = {"true"}}) != 0) GTEST_SKIP() << "strace cannot be used here";
  EXPECT_EQ(traced(under_exec({.arguments = {"sync"}})), 0);
  EXPECT_THAT(scratch.read("trace"), testing::HasSubstr(" sync("));
}

TEST_P(FilePromises, DirectTransfersAreJudgedByTheFileSystem) {
  expect_native(scenario("file_promises", "direct"));
}

TEST_P(FilePromises, OneWriteCanBeDurable) { expect_native(scenario("file_promises", "durable")); }

TEST_P(FilePromises, ASizeLimitHolds) { expect_native(scenario("file_promises", "size_limit")); }

TEST_P(FilePromises, AFifoOpensOnceItHasAWriter) {
  expect_native(scenario("file_promises", "fifo"));
}

TEST_P(FilePromises, ASocketTellsOfUnreadData) {
  expect_native(scenario("file_promises", "reset"));
}

TEST_P(FilePromises, PipesCanBeSpliced) {
  Command command = scenario("file_promises", "splices");
  command.input = "first second\n";
  expect_native(command);
}

TEST_P(FilePromises, ARawTerminalHasItsTimer) {
  Command command = wrapped(scenario("file_promises", "terminal_timer"));
  command.terminal = true;
  command.timeout = 30s;
  Running running{command};
  ASSERT_TRUE(running.await("= 0 \r\ntype\r\n"));
  running.send("a");
  ASSERT_TRUE(running.flush());
  std::this_thread::sleep_for(50ms);
  running.send("b");
  EXPECT_THAT(running.wait().out, testing::EndsWith("= 2 \r\ndone\r\n"));
}

TEST_P(FilePromises, AnInheritedSocketIsWhatItIs) {
  // The socket is connected to itself.
  const std::string text = R"(perl -MSocket -MPOSIX -e '$^F = 9; socket(S, AF_INET, SOCK_DGRAM, 0);
      bind(S, pack_sockaddr_in(0, INADDR_LOOPBACK)); connect(S, getsockname(S)) or exit 77;
      dup2(fileno(S), 9); exec @ARGV' "$@" )" +
                           guest_program("file_promises") + " inherited_socket";
  const Outcome native = run(script(text, scratch, "native"));
  if (native.status == 77) GTEST_SKIP() << "there is no loopback here";
  EXPECT_TRUE(same_outcome(native, run(script(text, scratch, GetParam()))));
}

TEST_P(FilePromises, AFullDiskRefusesTheWriteThatDoesNotFit) {
  const std::string text =
      R"(unshare -rm sh -c 'mount -t tmpfs -o size=64k small "$PWD" && cd "$PWD" && exec "$@"' sh \
      "$@" perl -e 'open F, ">big"; $n++ while syswrite F, "x" x 4096; print "$n blocks"')";
  const Outcome native = run(script(text, scratch, "native"));
  if (native.status != 0) GTEST_SKIP() << "a tmpfs cannot be mounted in a private namespace here";
  EXPECT_TRUE(same_outcome(native, run(script(text, scratch, GetParam()))));
}

}  // namespace
}  // namespace twinvm::test
