// What flags, locks and limits promise about files and streams.

#include <gmock/gmock.h>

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
