// A standby goes on where its primary was lost.

#include <fmt/format.h>

#include <iostream>
#include <random>

#include "support/eventually.h"
#include "support/seed.h"
#include "system/standby/spare.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;
using Takeover = PrimaryTest;
using LongTakeover = PrimaryTest;

TEST_F(Takeover, FinishesTheJobOfAPrimaryThatWasKilled) {
  Spare spare{shared()};
  Running running{primary(spare.address())};
  await_round(30);
  kill(running);
  expect_it_to_finish(spare);
  EXPECT_EQ(spare.report().count("divergences"), 0);
}

TEST_F(LongTakeover, IsNotNeededIfThePrimaryFinishes) {
  Spare spare{shared()};
  EXPECT_EQ(run(primary(spare.address(), {}, {"sh", "-c", "echo once; exit 7"})),
            (Outcome{7, "once\n"}));
  const Outcome outcome = spare.running.wait();
  EXPECT_EQ(outcome.status, 7);
  EXPECT_EQ(outcome.out, "");
  EXPECT_FALSE(spare.took_over());
  EXPECT_EQ(tree_of(shared()).size(), 1U) << "only the key is left";
}

TEST_F(LongTakeover, ComesAfterSwitchesOfMode) {
  rounds_ = 400;
  Spare spare{shared()};
  Running running{primary(spare.address(), {"--mode", "performance"})};
  unsigned round = 0;
  for (const char* mode : {"reliable", "performance", "reliable", "performance"}) {
    await_round(round += 20);
    ASSERT_EQ(ctl({"mode", mode}).status, 0);
  }
  kill(running);
  expect_it_to_finish(spare);
  EXPECT_EQ(spare.report().text("mode"), "reliable");
}

TEST_F(LongTakeover, CarriesOnATreeOfProcessesAndItsOutput) {
  const std::string script =
      "seq 60 | while read -r n; do echo $n >>log; "
      "echo $n | tr 0-9 a-j; sleep 0.01; done; exit 3";
  Spare spare{shared()};
  Running running{primary(spare.address(), {}, {"sh", "-c", script})};
  await_round(20);
  kill(running);
  const Outcome rest = spare.running.wait();
  EXPECT_EQ(rest.status, 3) << rest;

  const Scratch elsewhere;
  const std::string whole =
      run({.arguments = {"sh", "-c", script}, .directory = elsewhere.path()}).out;
  EXPECT_EQ(work_.read("log"), elsewhere.read("log"));
  // The standby says where its own output starts.
  EXPECT_TRUE(whole.starts_with(running.out()));
  EXPECT_TRUE(whole.ends_with(rest.out));
  EXPECT_GE(running.out().size() + rest.out.size(), whole.size());
  EXPECT_THAT(rest.err,
              HasSubstr(fmt::format("its first {} bytes", whole.size() - rest.out.size())));
}

TEST_F(LongTakeover, StopsAGuestThatReadsThePrimarysPipe) {
  Spare spare{shared()};
  Running running{primary(spare.address(), {}, {"sh", "-c", "cat >log"})};
  running.send("one\n");
  ASSERT_TRUE(running.flush());
  await_round(1);
  kill(running);
  const Outcome outcome = spare.running.finish();
  EXPECT_EQ(outcome.status, kRefused) << "an early end of the input would pass for the whole";
  EXPECT_THAT(outcome.err, HasSubstr("standard input"));
}

TEST_F(LongTakeover, KeepsAnOverlay) {
  Spare spare{shared()};
  const std::string script =
      "for n in $(seq 50); do echo $n >>list; echo . >&2; sleep 0.01; done; cksum list";
  Running running{primary(spare.address(), {"--overlay"}, {"sh", "-c", script})};
  ASSERT_TRUE(running.await_error(".\n.\n.\n.\n"));
  kill(running);
  const Scratch elsewhere;
  EXPECT_EQ(spare.running.wait().out,
            run({.arguments = {"sh", "-c", script}, .directory = elsewhere.path()}).out);
  EXPECT_FALSE(std::filesystem::exists(in_work("list")));
}

TEST_F(LongTakeover, ComesAfterThePrimaryHasRewrittenAnInstruction) {
  Spare spare{shared()};
  Running running{
      primary(spare.address(), {}, {guest_program("generated"), "hidden", "rdrand", "3"})};
  ASSERT_TRUE(await_standby("ready", 2)) << scratch_.read("events");
  kill(running);
  EXPECT_EQ(spare.running.wait().out, "plausible\n") << spare.running.err();
}

TEST_F(LongTakeover, IsFollowedByAnother) {
  rounds_ = 600;
  Spare second{shared()};
  Spare third{shared()};
  Running running{primary(second.address())};
  await_round(20);
  kill(running);
  ASSERT_TRUE(second.await_takeover());
  ASSERT_EQ(
      run({{twinvm_binary(), "ctl", second.scratch / "qmp", "standby", third.address()}}).status,
      0);
  kill(second.running);
  expect_it_to_finish(third);
}

/// The parameter is the signal that the primary gets.
class LongRandomTakeover : public PrimaryTest, public testing::WithParamInterface<int> {
 protected:
  /// False if the job was over first.
  bool lose_the_primary(std::mt19937_64& random) {
    // A standby cannot shorten its primary's epochs, so it bears flips only if those are short.
    const bool both_flip = random() % 2 == 0;
    const auto with_flips = [&](const char* rate) {
      return Arguments{"--fault-rate", rate,
                       "--seed",       std::to_string(random() % 1'000'000),
                       "--interval",   both_flip ? "10ms" : "auto"};
    };
    Spare spare{shared(), both_flip ? with_flips("10") : Arguments{}};
    spare.proxy.delay = random() % 4 == 0 ? 200us : 0us;
    Running running{primary(spare.address(), with_flips("60"))};
    await_round(1 + random() % (rounds_ - 1));
    if (random() % 4 == 0) spare.proxy.cut();
    if (random() % 4 == 0) spare.proxy.to_damage = 1;
    std::this_thread::sleep_for(1us * (random() % 5000));

    running.signal(GetParam());
    const bool takes_over =
        eventually(
            [&] {
              return spare.took_over() || std::filesystem::file_size(spare.scratch / "report") != 0;
            },
            60s) &&
        spare.took_over();
    running.signal(SIGCONT);
    const Outcome lost = running.wait();
    EXPECT_TRUE(lost.status == kKilled || !takes_over) << lost << scratch_.read("events");
    const Outcome outcome = spare.running.wait();
    EXPECT_EQ(outcome.status, 0) << outcome << lost;
    EXPECT_TRUE(ended_as_native());
    flips_ += events({{"event", "fault"}});
    rollbacks_ += events({{"event", "rollback"}});
    return takes_over;
  }

  std::size_t flips_ = 0;
  std::size_t rollbacks_ = 0;
};

TEST_P(LongRandomTakeover, LeavesTheNativeFilesIn200Runs) {
  constexpr std::size_t kRuns = 200;
  std::mt19937_64 random{seed()};
  timeout_ = "500ms";
  pause_ = 200us;
  for (std::size_t takeovers = 0; takeovers < kRuns && !HasFailure(); start_over())
    takeovers += lose_the_primary(random) ? 1 : 0;
  std::cout << flips_ << " flips and " << rollbacks_ << " rollbacks on the primaries\n";
  EXPECT_GT(flips_, kRuns);
  EXPECT_GT(rollbacks_, kRuns / 4);
}

INSTANTIATE_TEST_SUITE_P(, LongRandomTakeover, testing::Values(SIGKILL, SIGSTOP),
                         [](const auto& signal) { return ::sigabbrev_np(signal.param); });

}  // namespace
}  // namespace twinvm::test
