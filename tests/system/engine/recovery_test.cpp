// One aimed fault at a time. Each test shows that it landed, that recovery ran, and that the output
// is the native one.

#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "support/experiment.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

/// The victim, waiting for input just after a checkpoint.
class EngineRecovery : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    // No checkpoint comes by itself, and no patrol, so none finds a fault before the guest meets
    // it.
    guest_ = &experiment_.start({{guest_program("victim")}},
                                {"--interval", "1h", "--scrub-rate", "0", "--core", "core"});
    ASSERT_TRUE(guest_->await("ready\n"));
    ask("work 3", "worked");
    checkpoint();
  }

  void ask(const std::string& line, std::string_view answer) {
    input_ += line + '\n';
    guest_->send(line + '\n');
    ASSERT_TRUE(guest_->await(answer)) << guest_->err();
  }

  void checkpoint() { ASSERT_EQ(experiment_.ctl({"checkpoint"}).status, 0); }
  void inject(const std::string& spec) { experiment_.inject(spec + ",replica=" + GetParam()); }

  void expect_recovered(std::int64_t faults) {
    const Scratch elsewhere;
    const Outcome native = run({{guest_program("victim")}, input_, elsewhere.path()});
    EXPECT_TRUE(same_outcome(native, guest_->finish()));
    const Report report = experiment_.report();
    EXPECT_EQ(report.count("faults_injected"), faults);
    EXPECT_GE(report.count("rollbacks"), 1) << report;
    EXPECT_EQ(report.count("rollbacks"), report.count("divergences"));
    EXPECT_GT(report.number("recovery_ms/max"), 0);
  }

  /// A replica that has gone astray would also be noticed later, by making other steps.
  void expect_found_by(const std::string& comparison) {
    EXPECT_THAT(experiment_.events(), testing::ContainsRegex(comparison));
  }

  /// Stock KVM may log a page that was only read, and then the rollback itself restores it.
  void expect_found_by_scrub() {
    const bool stock = run({{twinvm_binary(), "doctor", "--can", "kernels"}}).status == 0;
    EXPECT_GE(experiment_.report().count("pages_repaired"), stock ? 0 : 1);
  }

  Experiment experiment_;
  Running* guest_ = nullptr;
  std::string input_;
};

INSTANTIATE_TEST_SUITE_P(, EngineRecovery, testing::Values("leader", "follower"),
                         [](const auto& test) { return test.param; });

TEST_P(EngineRecovery, FromAFlipInEachKindOfRegister) {
  int faults = 0;
  for (const char* spec : {"reg=rbx,bit=7", "reg=rsp,bit=40", "reg=rflags,bit=10", "reg=rip,bit=2",
                           "reg=rip,bit=55", "reg=xmm13,bit=100", "reg=ymm14,bit=200"}) {
    // While it computes, as the registers of a thread that waits are the platform's.
    ask("nap\nwork " + scaled(100'000), "napped");
    inject(spec);
    ++faults;
    ASSERT_TRUE(guest_->await("worked"));
    checkpoint();
  }
  expect_recovered(faults);
}

TEST_P(EngineRecovery, FromAFlipInLiveData) {
  inject("mem=state+8,bit=3");
  ask("work 5", "worked");
  expect_recovered(1);
}

TEST(InjectedSymbol, IsTheProgramsGlobalAndNotAStaticOneOfLibc) {
  const std::string symbols = run({{"nm", guest_program("victim")}}).out;
  ASSERT_THAT(symbols, HasSubstr(" b state\n"));
  const std::string global = symbols.substr(symbols.find(" B state\n") - 16, 16);

  Experiment experiment;
  Running& guest =
      experiment.start({{guest_program("victim")}}, {"--mode", "performance", "--overlay"});
  ASSERT_TRUE(guest.await("ready\n"));
  experiment.inject("mem=state,bit=3");
  experiment.inject("mem=0x" + global + ",bit=3");  // Flips it back.
  guest.send("work 1\n");
  EXPECT_EQ(guest.finish().out, run({{guest_program("victim")}, "work 1\n"}).out);
}

TEST_P(EngineRecovery, FromAFlipInAPageThatIsNeverWrittenAgain) {
  experiment_.cool_pages();
  inject("mem=table+80,bit=3");
  ask("work 5", "worked");
  expect_recovered(1);
  expect_found_by_scrub();
}

TEST_P(EngineRecovery, FromAFlipInCode) {
  experiment_.cool_pages();  // Where traps must be written into code, its page starts out logged.
  inject("mem=mix+4,bit=1");
  ask("work 5", "worked");
  expect_recovered(1);
  expect_found_by_scrub();
}

TEST_P(EngineRecovery, FromAFlipInAPageTable) {
  inject("pte=table,bit=12");
  ask("work 5", "worked");
  expect_recovered(1);
}

TEST_P(EngineRecovery, FromAFlipThatCrashesIt) {
  inject("mem=pointer,bit=44");
  ask("work 5", "worked");
  expect_recovered(1);
  expect_found_by("differs at the exit");
}

TEST_P(EngineRecovery, FromAFlipDuringRecovery) {
  EXPECT_EQ(experiment_.ctl({"inject", "mem=state,bit=1,at=recovery,replica=" + GetParam()}).status,
            0);
  inject("mem=state+8,bit=3");
  ask("work 5", "worked");
  expect_recovered(2);
  EXPECT_EQ(experiment_.report().count("rollbacks"), 2);
}

TEST_P(EngineRecovery, FromAFlipInTheImageOfAPageThatBothHaveChanged) {
  experiment_.inject("mem=state+16,bit=5,replica=image");
  inject("mem=state+8,bit=3");
  ask("work 5", "worked");
  expect_recovered(2);
  EXPECT_THAT(experiment_.events(), HasSubstr(R"("replica":"image")"));
  EXPECT_EQ(experiment_.report().count("pages_repaired"), 1);
}

TEST_P(EngineRecovery, FromABurstInTheImageByGoingBackAGeneration) {
  ask("save", "saved");
  ask("work 4", "worked");
  checkpoint();
  experiment_.inject("mem=state+16,bit=0,bits=9,replica=image");
  inject("mem=state+8,bit=3");
  ask("work 5", "worked");
  expect_recovered(2);
  EXPECT_EQ(experiment_.scratch().read("saved-a"), "the message\n");
}

TEST_P(EngineRecovery, FromAFlippedPathOrLengthWithNoFileHarmed) {
  inject("mem=path+6,bit=1");
  ask("save", "saved");
  inject("mem=message_length,bit=5");
  ask("save", "saved");
  expect_recovered(2);
  EXPECT_FALSE(std::filesystem::exists(experiment_.scratch() / "saved-c"));
  EXPECT_EQ(experiment_.scratch().read("saved-a"), "the message\nthe message\n");
}

TEST_P(EngineRecovery, FromAFlippedSleepWithoutSleepingIt) {
  inject("mem=nap,bit=20");
  ask("nap", "napped");
  expect_recovered(1);
  // On a slow host the true nap is over before it starts, so that only one of the two waits at all.
  expect_found_by("only one replica");
}

TEST_P(EngineRecovery, StopsWith123WhenEveryCopyOfAPageIsHit) {
  ASSERT_TRUE(guest_->await("\n"));
  const std::string before = guest_->out();
  for (int i = 0; i < 5; ++i) checkpoint();  // Until no generation has an older copy.
  experiment_.inject("mem=table,bit=0,bits=9,replica=image");
  experiment_.inject("mem=table+8,bit=1,replica=leader");
  experiment_.inject("mem=table+16,bit=2,replica=follower");
  guest_->send("work 5\n");
  const Outcome outcome = guest_->finish();
  EXPECT_EQ(outcome.status, 123);
  EXPECT_THAT(outcome.err, HasSubstr("every copy of the page"));
  EXPECT_EQ(outcome.out, before);
  EXPECT_EQ(experiment_.report().count("exit_status"), 123);
  const std::string evidence = experiment_.scratch().read("core.txt");
  EXPECT_THAT(evidence, testing::ContainsRegex(
                            "Registers that differ.*0x.*leader's code:.0x[0-9a-f]+  [a-z]"));
  EXPECT_THAT(evidence, HasSubstr("against"));
}

TEST(EngineTimedRecovery, FromAFlipThatMakesEitherLoopForEver) {
  const Command command{{guest_program("victim")}, "work 7\n"};
  for (const std::string replica : {"leader", "follower"}) {
    Experiment experiment;
    Running& guest =
        experiment.start({command.arguments}, {"--interval", "50ms", "--scrub-rate", "0"});
    ASSERT_TRUE(guest.await("ready"));
    experiment.cool_pages();
    experiment.inject("mem=stride,bit=1,replica=" + replica);
    guest.send(command.input);
    EXPECT_TRUE(same_outcome(run(command), guest.finish()));
    EXPECT_EQ(experiment.report().count("rollbacks"), 1);
    EXPECT_THAT(experiment.events(),
                HasSubstr(replica == "leader" ? "missed the rendezvous" : "did not arrive"));
  }
}

TEST(EngineTimedRecovery, TheSameFlipCorruptsPerformanceMode) {
  const Command command{{guest_program("victim")}, "work " + scaled(100'000) + "\nsave\n"};
  Experiment experiment;
  const Outcome outcome =
      experiment.run(command, {"--mode", "performance", "--inject", "mem=mix+4,bit=1"});
  const Scratch elsewhere;
  EXPECT_NE(outcome.out, run({command.arguments, command.input, elsewhere.path()}).out);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_FALSE(std::filesystem::exists(experiment.scratch() / "saved-a")) << "--overlay is implied";
}

TEST(EngineTimedRecovery, InPerformanceModeAFlipHitsTheProcessorThatIsRunning) {
  for (int i = 0; i < 4; ++i) {
    Experiment experiment;
    const Outcome outcome = experiment.run(
        {{guest_program("victim")}, "work 100000000\n"},
        {"--mode", "performance", "--cpus", "4", "--inject", "reg=rip,bit=44,at=20ms"});
    ASSERT_EQ(outcome.status, 128 + SIGSEGV) << outcome;
  }
}

}  // namespace
}  // namespace twinvm::test
