#include <gmock/gmock.h>

#include "support/product.h"
#include "support/seed.h"
#include "system/boot/boot.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class BootBareMetal : public BootModeTest {
 protected:
  void expect_output(const Command& command, const std::string& text) {
    EXPECT_TRUE(same_outcome({0, text, ""}, without_notes(run(command))));
    EXPECT_TRUE(never_diverged());
  }

 private:
  static Outcome without_notes(Outcome outcome) {
    if (outcome.status == 0) outcome.err = without_own_lines(outcome.err);
    return outcome;
  }
};

INSTANTIATE_TEST_SUITE_P(, BootBareMetal, both_modes(), parameter_name);

TEST_P(BootBareMetal, ResetLoadsEverythingAgain) {
  const Arguments options{"--append", "reboot", "--initrd", scratch_.write("initrd", "a "),
                          "--cpus",   "2"};
  expect_output(bare("lifecycle", in_mode(options)), "a boot 1\na boot 2\na boot 3\n");
}

TEST_P(BootBareMetal, ALoopWithoutExitsGetsItsTicks) {
  expect_output(bare("timer", in_mode()), "ticks 10\nearly 0\n");
}

TEST_P(BootBareMetal, EveryReadingOfTheTscIsTheGuestsAndRealFaultsArrive) {
  expect_output(bare("user_mode", in_mode()), "readings in order 5\nfaults 2\n");
}

TEST_P(BootBareMetal, OtherProcessorsStartWithTheirOwnIds) {
  expect_output(bare("smp", in_mode({"--cpus", "4"})), "sum of ids 6\n");
}

TEST_P(BootBareMetal, AWalkOfThePageTablesNeverMeetsTheProbe) {
  expect_output(bare("walker", in_mode({"--interval", "1ms"})), "surprises 0\n");
}

TEST_P(BootBareMetal, MultibootKernelRunsIn32Bits) {
  const Arguments options{"--append", "a b", "--initrd", scratch_.write("module", "module\n")};
  expect_output(bare("multiboot", in_mode(options)),
                "a b\nKiB above 1 MiB 15360\nmodule\nticked\n");
}

using BootEnding = BootTest;

TEST_F(BootEnding, HaltingForGoodIsSuccess) {
  EXPECT_EQ(run(bare("lifecycle", {"--append", "halt"})).status, 0);
}

TEST_F(BootEnding, PanicIsStatus1) {
  const Outcome outcome = run(bare("lifecycle", {"--append", "panic"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("panicked"));
}

TEST_F(BootEnding, TripleFaultInBothReplicasIsTheGuestsOwn) {
  const Outcome outcome = run(bare("lifecycle", {"--append", "crash"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("triple fault"));
  EXPECT_TRUE(never_diverged());
}

using BootRecovery = BootTest;

TEST_F(BootRecovery, AnArmedTimerFiresOnceAfterARollback) {
  const Outcome outcome =
      run(bare("timer", {"--scrub-rate", "0", "--inject", "mem=ticks,bit=2,at=50ms,replica=leader",
                         "--inject", "mem=ticks,bit=0,at=150ms,replica=follower"}));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "ticks 10\nearly 0\n");
  EXPECT_GE(report().count("rollbacks"), 1) << report();
}

TEST_F(BootRecovery, RdtscInGeneratedCodeIsCured) {
  EXPECT_EQ(run(bare("lifecycle", {"--append", "generated"})).status, 0);
  EXPECT_EQ(report().count("instructions_rewritten"), 1) << report();
}

TEST_F(BootRecovery, NoConsoleLineIsLostOrDoubled) {
  const Outcome outcome =
      run(bare("flood", {"--fault-rate", "10", "--seed", std::to_string(seed())}));
  EXPECT_TRUE(same_outcome({0, numbered_lines("line ", 0, 1999), outcome.err}, outcome));
  EXPECT_GE(report().count("rollbacks"), 1) << report();
}

}  // namespace
}  // namespace twinvm::test
