// Changing the mode of a running guest.

#include <gmock/gmock.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "support/experiment.h"
#include "support/seed.h"
#include "tools/control/client.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

/// Switches back and forth at random moments, and keeps a compressor busy meanwhile.
void switch_under_xz(int switches) {
  std::mt19937_64 random{seed()};
  const Command xz{.arguments = {"xz", "-1", "-T2", "--block-size=256KiB"}, .timeout = 900s};
  Experiment experiment;
  // Random faults stop by themselves from each request to leave until the return.
  Running& guest = experiment.start(xz, {"--fault-rate", "60", "--seed", std::to_string(random())});

  std::atomic<bool> switching = true;
  std::jthread operator_thread{[&, pauses = std::mt19937_64{random()}]() mutable {
    control::Client client{experiment.socket()};
    for (int i = 0; i < switches; ++i) {
      std::this_thread::sleep_for(pauses() % 40'000 * 1us);
      EXPECT_NO_THROW(
          client.execute("set-mode", {{"mode", i % 2 == 0 ? "performance" : "reliable"}}));
    }
    switching = false;
  }};
  std::string input;
  while (switching) {
    const std::string more = wordy_text(256 * kKiB, random());
    input += more;
    guest.send(more);
    ASSERT_TRUE(guest.flush());
  }
  EXPECT_TRUE(same_outcome(run({xz.arguments, input}), guest.finish()));
  EXPECT_EQ(experiment.report().count("mode_switches"), switches);
  EXPECT_GE(experiment.report().count("rollbacks"), 1);
  std::cout << experiment.report() << '\n';
}

TEST(Switch, UnderAThreadedCompressorWithFaults) { switch_under_xz(30); }

TEST(LongSwitch, FiveHundredTimes) { switch_under_xz(500); }

TEST(EngineSwitch, TakesNoLatentFlipAlong) {
  const Command command{{guest_program("victim")}, "work 5\n"};
  Experiment experiment;
  Running& guest = experiment.start({command.arguments}, {"--scrub-rate", "0"});
  ASSERT_TRUE(guest.await("ready"));
  experiment.cool_pages();
  experiment.inject("mem=table+8,bit=2");
  ASSERT_EQ(experiment.ctl({"mode", "performance"}).status, 0);
  guest.send(command.input);
  EXPECT_TRUE(same_outcome(run(command), guest.finish()));
  EXPECT_EQ(experiment.report().count("rollbacks"), 1);
  EXPECT_EQ(experiment.report().text("mode"), "performance");
}

TEST(Switch, ClocksStayMonotonicAndTimersKeepFiring) {
  const char* script = R"(
import select, signal, sys, time
ticks = 0
def tick(*_):
    global ticks
    ticks += 1
signal.signal(signal.SIGALRM, tick)
signal.setitimer(signal.ITIMER_REAL, 0.003, 0.003)
last = 0
while sys.stdin.readline():
    goal = ticks + 3
    while ticks < goal:
        now = time.monotonic_ns()
        assert now >= last
        last = now
    print("ticked", flush=True)
signal.setitimer(signal.ITIMER_REAL, 0)
)";
  Experiment experiment;
  Running& guest = experiment.start({{"/usr/bin/python3", "-Sc", script}});
  for (int i = 0; i < 10; ++i) {
    guest.send("\n\n");
    ASSERT_TRUE(guest.await("ticked")) << guest.err();
    ASSERT_EQ(experiment.ctl({"mode", i % 2 == 0 ? "performance" : "reliable"}).status, 0);
    ASSERT_TRUE(guest.await("ticked")) << guest.err();
  }
  EXPECT_EQ(guest.finish().status, 0);
  EXPECT_EQ(experiment.report().count("divergences"), 0) << experiment.events();
}

/// Without the pages of the program and its libraries.
std::size_t resident_mib(pid_t pid) {
  std::ifstream status{"/proc/" + std::to_string(pid) + "/status"};
  std::size_t total = 0;
  for (std::string word; status >> word;) {
    std::size_t kibibytes = 0;
    if (word == "RssAnon:" || word == "RssShmem:") status >> kibibytes;
    total += kibibytes;
  }
  return total * kKiB / kMiB;
}

TEST(Switch, PerformanceModeGivesTheMemoryBack) {
  Experiment experiment;
  Running& guest = experiment.start(
      {{"lua5.4", "-e", "s=('x'):rep(32<<20) collectgarbage() print'full' io.flush() io.read()"}});
  ASSERT_TRUE(guest.await("full"));
  experiment.ctl({"checkpoint"});
  EXPECT_GT(resident_mib(guest.pid()), 3 * 32);
  experiment.ctl({"mode", "performance"});
  experiment.ctl({"pause"});  // Which is served after the follower has been freed.
  EXPECT_LT(resident_mib(guest.pid()), 2 * 32);
}

TEST(Switch, UnprotectedInjectionNeedsAnOverlay) {
  Experiment experiment;
  Running& guest = experiment.start({{guest_program("victim")}}, {"--mode", "performance"});
  const Outcome refusal = experiment.ctl({"inject", "reg=rbx,bit=1"});
  EXPECT_EQ(refusal.status, 125);
  EXPECT_THAT(refusal.err, HasSubstr("--overlay"));
  EXPECT_EQ(guest.finish().status, 0);
  EXPECT_EQ(experiment.report().count("faults_injected"), 0);

  Experiment allowed;
  allowed.start({{guest_program("victim")}}, {"--mode", "performance", "--overlay"});
  allowed.inject("mem=table,bit=1");
}

TEST(EngineSwitch, AGuestMayAskIfItIsAllowedTo) {
  const Command command{{guest_program("critical_section")}};
  EXPECT_EQ(run(command).out, "0 0 1783293664 0\n");
  Experiment refused;
  EXPECT_EQ(refused.run(command, {"--mode", "performance"}).out, "2 4 1783293664 4\n");
  EXPECT_EQ(refused.report().count("mode_switches"), 0);
  Experiment allowed;
  EXPECT_EQ(allowed.run(command, {"--mode", "performance", "--allow-switch"}).out,
            "2 1 1783293664 2\n");
  EXPECT_EQ(allowed.report().count("mode_switches"), 2);
}

}  // namespace
}  // namespace twinvm::test
