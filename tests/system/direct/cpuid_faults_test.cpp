// CPUID faults on a thread of the monitor that serves a guest, and nothing there may notice.

#include "backends/direct/cpuid_faults.h"

#include <asm/prctl.h>
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <csignal>
#include <thread>

#include "backends/cpu/cpuid.h"
#include "support/experiment.h"

namespace twinvm::test {
namespace {

bool cpuid_faults() { return ::syscall(SYS_arch_prctl, ARCH_GET_CPUID, 0) == 0; }
std::uint32_t ask_vendor() { return cpu::ask_processor(cpu::leaf::kVendor, 0).ebx; }

class DirectCpuidFaults : public testing::Test {
 protected:
  void SetUp() override {
    if (!direct::cpuid_can_fault()) GTEST_SKIP() << "this host cannot make CPUID fault";
  }
  void TearDown() override { direct::end_cpuid_faults(); }
};

TEST_F(DirectCpuidFaults, LeaveTheInstructionWorkingAlsoOnANewThread) {
  const std::uint32_t vendor = ask_vendor();
  for (int round = 0; round < 2; ++round) {
    direct::start_cpuid_faults();
    ASSERT_TRUE(cpuid_faults());
    std::thread{[&] { EXPECT_EQ(ask_vendor(), vendor); }}.join();
    EXPECT_EQ(ask_vendor(), vendor);
  }
}

TEST_F(DirectCpuidFaults, HideNoRealFault) {
  direct::start_cpuid_faults();
  EXPECT_EXIT(asm volatile("hlt"), testing::KilledBySignal(SIGSEGV), "");
  EXPECT_EXIT(::raise(SIGSEGV), testing::KilledBySignal(SIGSEGV), "");
}

/// `auto` runs a trial guest before the program's signal handling is read.
TEST_F(DirectCpuidFaults, LeaveTheGuestTheSignalHandlingThatItInherits) {
  for (const std::string host : {"direct", "auto"}) {
    for (const std::string option : {"--ignore-signal=SEGV", "--block-signal=SEGV"}) {
      Command native{{"env", "--list-signal-handling", "true"}};
      Command guest = under_exec(native, {"--host", host});
      for (Command* command : {&native, &guest})
        command->arguments.insert(command->arguments.begin(), {"env", "-uTWINVM_HOST", option});
      EXPECT_EQ(run(guest), run(native)) << host;
    }
  }
}

}  // namespace
}  // namespace twinvm::test
