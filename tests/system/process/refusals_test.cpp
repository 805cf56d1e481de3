// What `twinvm exec` lacks stops the run, and what only probes for it does not.

#include <gmock/gmock.h>

#include <csignal>

#include "base/error.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

using ProcessRefusals = InEachMode;
IN_EACH_MODE(ProcessRefusals);

TEST_P(ProcessRefusals, StopTheRunBeforeHarmIsDone) {
  scratch.write("a", "precious");
  const Outcome outcome =
      exec({.arguments = {"perl", "-e", R"($| = 1; print "earlier"; msgget(0, 0600); unlink("a"))"},
            .directory = scratch.path()});
  EXPECT_EQ(outcome, (Outcome{status::kFailure, "earlier",
                              "twinvm: perl was stopped: it asked for msgget, which `twinvm exec` "
                              "does not offer; `twinvm boot` runs a whole Linux system\n"}));
  EXPECT_EQ(scratch.read("a"), "precious");
}

TEST_P(ProcessRefusals, SpareAProgramThatOnlyProbes) {
  expect_native(scenario("lacking_calls", "probes"));
  expect_native({.arguments = {"id", "no-such-user"}}, 1);
}

TEST_P(ProcessRefusals, IncludeAValueThatComesWithASignal) {
  Running guest{wrapped({.arguments = {"sh", "-c", "trap exit USR1; echo ready; read line"}})};
  ASSERT_TRUE(guest.await("ready"));
  ASSERT_EQ(::sigqueue(guest.pid(), SIGUSR1, {.sival_int = 7}), 0);
  const Outcome outcome = guest.wait();
  EXPECT_EQ(outcome.status, status::kFailure);
  EXPECT_THAT(outcome.err, testing::HasSubstr("sigqueue"));
}

TEST(ProcessRefusalsInACampaign, MakeNoGoldenRun) {
  const Scratch scratch;
  const Outcome outcome =
      run({.arguments = {twinvm_binary(), "campaign", "run", "--db", "db", "--experiments", "1",
                         "--", "perl", "-e", "msgget(0, 0600)"},
           .directory = scratch.path()});
  EXPECT_EQ(outcome.status, status::kFailure);
  EXPECT_THAT(outcome.err, testing::HasSubstr("it asked for msgget"));
}

TEST(ProcessRefusalsOfEachKind, NameWhatWasAskedFor) {
  const Scratch scratch;
  for (const auto& [name, what] : std::map<std::string, std::string>{
           {"queue", "msgctl"},
           {"own_files", "clone with the flags 0x400"},
           {"packet_pipe", "a pipe for packets"},
           {"urgent_data", "MSG_OOB"},
           {"lease", "fcntl F_SETLEASE"},
           {"input_signal", "O_ASYNC"},
           {"space_used", "ioctl 0x5460"},
           {"counter_trap", "prctl 26"},
           {"old_names", "another personality"},
           {"barrier", "membarrier"},
           {"parents_priority", "getpriority of a process outside"},
           {"wake_parent", "a signal to a process outside"},
           {"own_memory", "/proc/self/mem"},
           {"old_entry", "a 32-bit system call"},
       }) {
    const Outcome outcome = run(under_exec(
        {.arguments = {guest_program("lacking_calls"), name}, .directory = scratch.path()},
        {"--mode", "performance"}));
    EXPECT_EQ(outcome.status, status::kFailure) << name;
    EXPECT_EQ(outcome.out, "") << name;
    EXPECT_THAT(outcome.err, testing::HasSubstr("it asked for " + what));
  }
}

}  // namespace
}  // namespace twinvm::test
