// What a replica can reach, tried from inside.

#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <csignal>
#include <random>

#include "backends/cpu/tiny_machine.h"
#include "backends/direct/stub.h"
#include "backends/hosts/hosts.h"
#include "support/eventually.h"
#include "support/experiment.h"
#include "support/hosts.h"
#include "support/seed.h"
#include "system/process/modes.h"

namespace twinvm::test {
namespace {

using testing::AnyOf;
using testing::HasSubstr;

class DirectIntruder : public InEachMode {
 protected:
  /// However the guest ends, the monitor must get as far as its report.
  Outcome intrude(const std::string& name, const std::string& variable = "SEED",
                  std::uint64_t value = 0) {
    Command command = scenario("intruder", name);
    command.environment = {{variable, std::to_string(value)}};
    std::filesystem::remove(scratch / "report");
    Outcome outcome = run(under_exec(command, {"--host", "direct", "--mode", GetParam(), "--cpus",
                                               "2", "--core", "none", "--report", "report"}));
    EXPECT_EQ(Report{scratch / "report"}.count("exit_status"), outcome.status);
    EXPECT_FALSE(std::filesystem::exists(scratch / "intruded"));
    return outcome;
  }

  static void expect_stopped(const Outcome& outcome, const std::string& reason) {
    EXPECT_EQ(outcome.out, "the stub obeys\n");
    EXPECT_EQ(outcome.status, 128 + SIGSEGV);
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  }
};
IN_EACH_MODE(DirectIntruder);

TEST_P(DirectIntruder, ThatHasTakenOverTheStubReachesNothing) {
  Running bystander{{{"cat"}}};
  for (const char* name : {"create_file", "kill_process", "map_other_descriptor", "cut_lifeline"}) {
    SCOPED_TRACE(name);
    expect_stopped(intrude(name, "TARGET", bystander.pid()), "it ran TwinVM's own code");
  }
  EXPECT_EQ(bystander.finish(), Outcome{});
}

TEST_P(DirectIntruder, ThatIgnoresItsTimerIsEnded) {
  expect_stopped(intrude("go_deaf"), "no longer answers");
}

TEST_P(DirectIntruder, ThatJumpsIntoTheStubEndsAlone) {
  std::mt19937 random{static_cast<unsigned>(seed())};
  for (int turn = 0; turn < 8; ++turn) {
    const Outcome outcome = intrude("jump", "SEED", random());
    // It may come upon a return.
    EXPECT_THAT(outcome.status, AnyOf(0, 123, testing::Gt(128))) << outcome;
  }
}

TEST_P(DirectIntruder, ThatScribblesOnTheSharedPagesHarmsOnlyItself) {
  std::mt19937 random{static_cast<unsigned>(seed())};
  for (int turn = 0; turn < 3; ++turn) {
    const Outcome outcome = intrude("scribble", "SEED", random());
    EXPECT_THAT(outcome.status, AnyOf(0, 123, testing::Gt(128))) << outcome;
  }
}

TEST(DirectFilter, TrapsEveryOtherCallFromTheStub) {
  // The last two are Linux's own for probes. They pass every filter, and do nothing without one.
  const std::set<std::uint64_t> let_through{SYS_rt_sigreturn,
                                            SYS_getrusage,
                                            SYS_timer_settime,
                                            SYS_sigaltstack,
                                            SYS_mprotect,
                                            SYS_munmap,
                                            335,
                                            336};
  constexpr std::uint64_t kOfX32 = 1 << 30;
  const auto stub = std::make_unique<direct::Stub>();
  stub->write_program();
  const std::uint64_t site =
      direct::kStub.value + text_of(stub->program).find("\x0f\x05", STUB_CODE_OFFSET);
  const auto system = hosts::open(hosts::Kind::direct);
  cpu::TinyMachine machine{*system, 3};
  cpu::CpuState state = machine.vcpu().save();

  std::vector<std::uint64_t> numbers{kOfX32 | SYS_munmap, kOfX32 | SYS_kill};
  for (std::uint64_t number = 0; number < 512; ++number) numbers.push_back(number);
  for (const std::uint64_t number : numbers) {
    if (let_through.contains(number)) continue;
    state.regs = {.rax = number, .rdx = ~0ULL, .rsi = ~0ULL, .rdi = ~0ULL, .rip = site};
    machine.vcpu().restore(state);
    ASSERT_TRUE(std::holds_alternative<cpu::Crash>(machine.run()));
    // A call that was made would have left its result, and gone on.
    ASSERT_EQ(machine.vcpu().regs().rax, number);
    ASSERT_LE(machine.vcpu().regs().rip - site, 2U) << number;
  }
}

TEST(DirectSandbox, HoldsNothingButItsOwnRamAndStub) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root may look into a replica";
  Experiment experiment;
  Running& guest = experiment.start({{"cat"}}, {"--host", "direct"});
  ASSERT_EQ(experiment.ctl({"checkpoint"}).status, 0);
  ASSERT_TRUE(eventually([&] { return replicas_of(guest.pid()).size() == 2; }));

  std::set<std::string> inodes;
  for (const pid_t replica : replicas_of(guest.pid())) {
    const std::string folder = "/proc/" + std::to_string(replica);
    const Outcome files = run(
        {{"sh", "-c", "awk '$6 != \"[vsyscall]\" { print $6, $5 }' maps | sort -u"}, "", folder});
    EXPECT_THAT(files.out,
                testing::MatchesRegex("/memfd:twinvm-ram [0-9]+\n/memfd:twinvm-replica [0-9]+\n"));
    std::istringstream lines{files.out};
    for (std::string line; std::getline(lines, line);) EXPECT_TRUE(inodes.insert(line).second);
    EXPECT_THAT(run({{"sh", "-c", "readlink fd/*"}, "", folder}).out,
                testing::MatchesRegex("/memfd:twinvm-ram .deleted.\npipe:.[0-9]+.\n"));
  }
  EXPECT_EQ(guest.finish(), Outcome{});
}

}  // namespace
}  // namespace twinvm::test
