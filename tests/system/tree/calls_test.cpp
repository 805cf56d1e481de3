// The calls that only matter with several processes, or with sockets.

#include <gmock/gmock.h>
#include <unistd.h>

#include "support/seed.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

using ProcessTrees = InEachMode;
IN_EACH_MODE(ProcessTrees);

TEST_P(ProcessTrees, AreMadeAndWaitedFor) {
  for (const char* name : {"statuses", "child_signals", "orphans", "pidfds", "ways_to_start",
                           "inheritance", "groups", "proc_entries"}) {
    expect_native(scenario("family_calls", name));
  }
}

TEST_P(ProcessTrees, CopyMemoryOnWrite) {
  Command command = scenario("family_calls", "copy_on_write");
  command.environment["SEED"] = std::to_string(seed() % INT_MAX);
  expect_native(command);
  expect_native(scenario("family_calls", "loading_after_a_fork"));
  expect_native(scenario("family_calls", "large_parent"), 0, {"--memory", "192M"});
}

TEST_P(ProcessTrees, ShareMemory) {
  for (const char* name : {"shared_memory", "system_v", "remote_memory"})
    expect_native(scenario("sharing_calls", name));
}

using TreeCalls = InEachMode;
IN_EACH_MODE(TreeCalls);

TEST_P(TreeCalls, OnFilesAndPipes) {
  for (const char* name : {"locks", "seals", "pipes", "notifications", "confined_paths"}) {
    expect_native(scenario("sharing_calls", name));
  }
}

TEST_P(TreeCalls, OnTerminals) {
  for (const char* name : {"editing", "modes", "jobs"})
    expect_native(scenario("terminal_calls", name));
}

TEST_P(TreeCalls, OnSockets) {
  for (const char* name :
       {"streams", "bulk", "packets", "local", "passing", "edges", "interfaces", "input_signals"}) {
    expect_native(scenario("socket_calls", name));
  }
}

TEST(TreeCallsUnderAnOverlay, OnSocketsNeedNoNetwork) {
  const Scratch scratch;
  for (const char* name : {"streams", "packets", "local"}) {
    EXPECT_TRUE(same_as_native(
        {.arguments = {guest_program("socket_calls"), name}, .directory = scratch.path()},
        {"--overlay"}))
        << name;
  }
}

TEST_P(TreeCalls, OfRootThatBecomesAnotherUser) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  std::filesystem::permissions(scratch.path(), std::filesystem::perms::all);
  expect_native({.arguments = {"sh", "-c", R"(rm -f made; umask 077; echo secret >kept
      runuser -u nobody -- sh -c 'id; cat kept; touch made; kill -0 $PPID'; stat -c %U made; cat kept)"},
                 .directory = scratch.path()});
}

}  // namespace
}  // namespace twinvm::test
