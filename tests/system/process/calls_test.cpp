#include <sys/wait.h>

#include <csignal>

#include "backends/nested/host.h"
#include "support/seed.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

using ProcessMemory = InEachMode;
IN_EACH_MODE(ProcessMemory);

TEST_P(ProcessMemory, ProtectionIsReal) { expect_native(scenario("memory_calls", "protection")); }

TEST_P(ProcessMemory, IsReusedAndZeroed) {
  expect_native(scenario("memory_calls", "reuse"), 0, {"--memory", "32M"});
}

TEST_P(ProcessMemory, MovesAndGrows) { expect_native(scenario("memory_calls", "remapping")); }

TEST_P(ProcessMemory, MapsFilesPrivately) {
  expect_native(scenario("memory_calls", "private_files"));
}

TEST_P(ProcessMemory, KeepsSharedFilesInStep) {
  expect_native(scenario("memory_calls", "shared_files"));
  EXPECT_EQ(scratch.read("mapped"), "EAZ");
}

TEST_P(ProcessMemory, RefusesBadArguments) {
  expect_native(scenario("memory_calls", "bad_arguments"));
}

TEST_P(ProcessMemory, RefusesBadPointers) { expect_native(scenario("bad_pointers", "every_call")); }

TEST_P(ProcessMemory, HasAStackOfTheLimitsSize) {
  expect_native(scenario("memory_calls", "stack"));
  expect_native(scenario("memory_calls", "stack_overflow"), 128 + SIGSEGV);
}

TEST_P(ProcessMemory, SaysWhenItRunsOut) {
  const Outcome outcome = exec(scenario("memory_calls", "exhaustion"), {"--memory", "64M"});
  EXPECT_EQ(outcome.status, 128 + SIGKILL);
  EXPECT_NE(outcome.err.find("ran out of memory: it may use 64 MiB"), std::string::npos) << outcome;
}

using ProcessSignals = InEachMode;
IN_EACH_MODE(ProcessSignals);

TEST_P(ProcessSignals, BehaveAsOnLinux) {
  for (const char* name : {"masks", "interruption", "waiting", "timers", "registers", "faults"}) {
    expect_native(scenario("signal_calls", name));
  }
}

TEST_P(ProcessSignals, EndAProgramThatCannotHandleThem) {
  for (const char* name :
       {"null_pointer", "device_port", "monitor_port", "unusable_stack", "forged_return"}) {
    expect_native(scenario("signal_calls", name), 128 + SIGSEGV);
  }
  EXPECT_EQ(exec(scenario("signal_calls", "aborts")),
            (Outcome{128 + SIGABRT, "", "twinvm: signal_calls was killed by SIGABRT\n"}));
}

TEST_P(ProcessSignals, ComeFromOutside) {
  Running guest{wrapped(scenario("signal_calls", "spins"))};
  ASSERT_TRUE(guest.await("spinning"));
  guest.signal(SIGINT);
  ASSERT_TRUE(guest.await("sleeping"));
  guest.signal(SIGTERM);
  EXPECT_EQ(guest.wait(), (Outcome{128 + SIGTERM, "spinning\nsleeping\n", ""}));
}

TEST_P(ProcessSignals, ReportAClosedPipe) {
  Running guest{wrapped({.arguments = {"yes"}})};
  ASSERT_TRUE(guest.await("y\n"));
  guest.close_output();
  const Outcome outcome = guest.wait();
  EXPECT_EQ(outcome.status, 128 + SIGPIPE);
  EXPECT_EQ(outcome.err, "twinvm: yes was killed by SIGPIPE: its output pipe was closed\n");
}

TEST_P(ProcessSignals, ThatWereIgnoredStayIgnored) {
  Command command = wrapped({.arguments = {"sh", "-c", "kill -HUP $$; echo alive"}});
  command.arguments.insert(command.arguments.begin(), {"env", "--ignore-signal=HUP"});
  EXPECT_EQ(run(command), (Outcome{0, "alive\n", ""}));
}

TEST_P(ProcessSignals, CanBeReadFromADescriptor) {
  expect_native(scenario("event_calls", "signal_descriptor"));
}

TEST_P(ProcessSignals, StopTheProgramUntilItIsContinued) {
  Running guest{wrapped({.arguments = {"sh", "-c", "kill -STOP $$; echo continued"}})};
  siginfo_t change{};
  ASSERT_EQ(::waitid(P_PID, guest.pid(), &change, WSTOPPED | WEXITED | WNOWAIT), 0);
  EXPECT_EQ(change.si_code, CLD_STOPPED);
  guest.signal(SIGCONT);
  EXPECT_EQ(guest.finish(), (Outcome{0, "continued\n", ""}));
}

TEST_P(ProcessSignals, NeverReachAnotherProcess) {
  Running bystander{{.arguments = {"cat"}}};
  EXPECT_EQ(exec({.arguments = {"sh", "-c", "kill " + std::to_string(bystander.pid())}}).status,
            125);
  EXPECT_EQ(bystander.finish().status, 0);
}

using ProcessThreads = InEachMode;
IN_EACH_MODE(ProcessThreads);

TEST_P(ProcessThreads, Synchronise) {
  for (const char* name : {"conditions", "futexes", "robust_mutex", "signals", "parallel_loop"}) {
    expect_native(scenario("thread_calls", name), 0, {"--cpus", "2"});
  }
}

TEST_P(ProcessThreads, TalkOverASocketPair) {
  expect_native(scenario("event_calls", "socket_pair"));
}

TEST_P(ProcessThreads, HandOverLocksThatInheritPriority) {
  for (const char* cpus : {"1", "2"})
    expect_native(scenario("event_calls", "inheriting_mutex"), 0, {"--cpus", cpus});
}

TEST_P(ProcessThreads, HaveTheirSchedulingChecked) {
  expect_native(scenario("event_calls", "scheduling"));
}

TEST_P(ProcessThreads, CanNameEachOther) { expect_native(scenario("thread_calls", "names")); }

TEST_P(ProcessThreads, ArePreempted) {
  for (const char* cpus : {"1", "3"}) {
    expect_native(scenario("thread_calls", "spinning"), 0, {"--cpus", cpus});
    expect_native(scenario("thread_calls", "racing"), 0, {"--cpus", cpus});
  }
}

TEST_P(ProcessThreads, EndInAnyOrder) {
  for (const char* name : {"main_ends_first", "exit_among_spinners", "exec_among_spinners"}) {
    expect_native(scenario("thread_calls", name), 0, {"--cpus", "2"});
  }
}

TEST_P(ProcessThreads, SeeTheProcessorsThatWereAskedFor) {
  EXPECT_EQ(exec({.arguments = {"nproc"}}, {"--cpus", "5"}).out, "5\n");
}

// Most flips hit nothing that is used, so it may take several rounds to cause a rollback.
TEST(ProcessThreadsUnderFaults, GiveTheNativeResults) {
  constexpr std::uint64_t kMostRounds = 20;
  const Scratch scratch;
  const std::uint64_t first = seed();
  const std::string rate = nested::inside() ? "1" : "10";
  std::int64_t faults = 0;
  std::int64_t rollbacks = 0;
  for (std::uint64_t round = 0; round < kMostRounds && rollbacks == 0; ++round) {
    const std::string chosen = std::to_string(first + round);
    for (const char* name : {"conditions", "spinning", "racing", "parallel_loop"}) {
      EXPECT_TRUE(same_as_native(
          {.arguments = {guest_program("thread_calls"), name}},
          {"--cpus", "2", "--fault-rate", rate, "--seed", chosen, "--report", scratch / "report"}))
          << name;
      const Report report{scratch / "report"};
      faults += report.count("faults_injected");
      rollbacks += report.count("rollbacks");
    }
  }
  EXPECT_GT(faults, 0);
  EXPECT_GT(rollbacks, 0);
}

using ProcessFiles = InEachMode;
IN_EACH_MODE(ProcessFiles);

TEST_P(ProcessFiles, SayWhyTheyCannotBeSpliced) {
  expect_native(scenario("event_calls", "splicing"));
}

using ProcessRewriting = InEachMode;
IN_EACH_MODE(ProcessRewriting);

TEST_P(ProcessRewriting, LeavesTablesIntact) { expect_native(scenario("unstable_code", "tables")); }

TEST_P(ProcessRewriting, XsaveStoresTheRegistersWhereItIsTold) {
  expect_native(scenario("unstable_code", "xsave_operands"));
}

TEST_P(ProcessRewriting, XsaveAlwaysSaysTheSameOfZeroedRegisters) {
  const Outcome outcome = exec(scenario("unstable_code", "xsave_of_zeros"));
  EXPECT_EQ(outcome.out, "done\n") << outcome;
}

TEST_P(ProcessRewriting, FollowsCallsInAStrippedProgram) {
  expect_native({.arguments = {guest_program("no_tables")}});
}

TEST_P(ProcessRewriting, TrapsCompiledAndGeneratedInstructions) {
  for (const char* name : {"compiled", "generated"}) {
    const Outcome outcome = exec(scenario("unstable_code", name));
    EXPECT_TRUE(outcome.out.ends_with("done\n")) << outcome;
    EXPECT_EQ(outcome.out.find("= 0 \n"), std::string::npos) << outcome.out;
  }
}

}  // namespace
}  // namespace twinvm::test
