// The patrol, retiring pages, and the host's memory errors, on a program that leaves its memory
// idle.

#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "support/events.h"
#include "support/experiment.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

constexpr const char* kHoard = "mem=0x200000000";

class RasMemory : public testing::Test {
 protected:
  /// Returns once the hoard is in a checkpoint and has lost its log bits, if there are checkpoints.
  /// Until then a flip in it would be the next checkpoint's to find, not the patrol's.
  void start(const Arguments& options, const std::string& mode = "") {
    guest_ = &experiment_.start({{guest_program("hoarder"), mode}}, options);
    ASSERT_TRUE(guest_->await("ready\n"));
    if (std::ranges::count(options, "--mirror") != 0) {
      await("checkpoints", experiment_.status().count("checkpoints") + kCoolingCheckpoints);
    } else if (std::ranges::count(options, "performance") == 0) {
      experiment_.cool_pages();
    }
  }

  void await(std::string_view field, std::int64_t least) {
    const Instant deadline = Clock::now() + 1min;
    while (experiment_.status().count(field) < least) {
      ASSERT_LT(Clock::now(), deadline) << field << experiment_.status();
      std::this_thread::sleep_for(10ms);
    }
  }

  void inject(const std::string& spec) { experiment_.inject(kHoard + spec); }

  Outcome finish() {
    guest_->send("sum\n");
    return guest_->finish();
  }

  void expect_unharmed(std::int64_t rollbacks = 0) {
    EXPECT_TRUE(same_outcome(run({{guest_program("hoarder")}, "sum\n"}), finish()));
    EXPECT_EQ(experiment_.report().count("rollbacks"), rollbacks) << experiment_.events();
  }

  Experiment experiment_;
  Running* guest_ = nullptr;
};

TEST_F(RasMemory, AThousandFlipsAreRepairedWithinTwoPasses) {
  start({});
  inject(",bit=3,replica=leader,every=10us,times=400,step=4096");
  inject("+1800000,bit=0,bits=7,replica=follower,every=10us,times=300,step=4096");
  inject("+3600000,bit=5,replica=image,every=10us,times=300,step=4096");
  await("faults_injected", 1000);
  await("patrol_passes", experiment_.status().count("patrol_passes") + 2);
  EXPECT_EQ(experiment_.status().count("pages_repaired"), 1000);
  EXPECT_EQ(experiment_.status().count("errors/corrected"), 1000);
  expect_unharmed();
  EXPECT_TRUE(
      has_error(experiment_.events(), "corrected", "page", "repaired", {{"detector", "patrol"}}));
}

TEST_F(RasMemory, APageThatKeepsFailingIsRetired) {
  start({"--scrub-rate", "1G"});
  for (const std::string copy : {"leader", "follower", "image"}) {
    inject(",bit=9,every=250ms,replica=" + copy);
  }
  await("pages_retired", 3);
  const std::int64_t faults = experiment_.status().count("faults_injected");
  await("patrol_passes", experiment_.status().count("patrol_passes") + 4);
  expect_unharmed();
  EXPECT_EQ(experiment_.report().count("faults_injected"), faults);
  EXPECT_EQ(count_events(experiment_.events(), {{"part", "page"}, {"action", "retired"}}), 3);
}

TEST_F(RasMemory, PerformanceModeRepairsFromItsMirror) {
  start({"--mode", "performance", "--mirror", "--overlay", "--interval", "20ms"});
  inject(",bit=0,bits=12");
  inject("+8192,error=required");
  await("pages_repaired", 2);
  expect_unharmed();
  EXPECT_TRUE(has_error(experiment_.events(), "corrected", "page", "repaired"));
  EXPECT_TRUE(has_error(experiment_.events(), "recoverable", "page", "repaired"));
}

TEST_F(RasMemory, ReliableModeAbsorbsEveryKindOfMemoryError) {
  start({});
  inject(",error=corrected");
  inject("+4096,error=optional,replica=follower");
  inject("+8192,error=required");
  inject("+12288,error=fatal");
  await("rollbacks", 1);
  expect_unharmed(1);
  const std::string events = experiment_.events();
  const Fields machine_check{{"detector", "machine_check"}};
  EXPECT_TRUE(has_error(events, "corrected", "page", "logged", machine_check));
  EXPECT_TRUE(has_error(events, "recoverable", "page", "repaired", machine_check));
  EXPECT_TRUE(has_error(events, "recoverable", "page", "rolled_back", machine_check));
  EXPECT_EQ(experiment_.report().count("errors/recoverable"), 3);
  // More would mean that the patrol had to mend what the rollback left.
  EXPECT_EQ(experiment_.report().count("errors/corrected"), 1) << events;
}

TEST_F(RasMemory, AProgramHearsOfALostPageWhenItTouchesIt) {
  start({"--mode", "performance"}, "catch");
  inject("+8200,error=optional");
  await("errors/recoverable", 1);
  // The poison is a part of the guest's state.
  EXPECT_EQ(experiment_.ctl({"mode", "reliable"}).status, 0);
  EXPECT_EQ(finish(), (Outcome{0, "ready\nmemory error at 0x200002000\n", ""}));
  EXPECT_TRUE(has_error(experiment_.events(), "recoverable", "page", "passed_on"));
}

TEST_F(RasMemory, AProgramThatNeedsALostPageDiesOfSigbus) {
  start({"--mode", "performance"}, "spin");
  inject(",error=required");
  const Outcome outcome = guest_->wait();
  EXPECT_EQ(outcome.status, 128 + SIGBUS);
  EXPECT_THAT(outcome.err, HasSubstr("a memory error"));
}

TEST_F(RasMemory, LostCodeIsReadFromItsFileAgain) {
  start({"--mode", "performance"});
  experiment_.inject("mem=main,error=required");
  await("errors/recoverable", 1);
  expect_unharmed();
}

TEST_F(RasMemory, AFatalErrorLeavesACoreThatGdbOpens) {
  start({"--mode", "performance", "--core", "core"}, "spin");
  inject("+4096,error=fatal");
  EXPECT_EQ(guest_->wait().status, 123);
  EXPECT_TRUE(has_error(experiment_.events(), "fatal", "page", "stopped"));
  const Outcome gdb = run({{"gdb", "-nx", "-batch", "-ex", "bt", "-ex", "x/gx 0x200000000",
                            guest_program("hoarder"), experiment_.scratch() / "core"}});
  EXPECT_THAT(gdb.out, HasSubstr("main")) << gdb;
  EXPECT_THAT(gdb.out, HasSubstr("0x9e3779b97f4a7c15")) << gdb;
}

TEST_F(RasMemory, HealthAndMetricsShowWhatHappened) {
  start({});
  inject(",bit=1");
  await("pages_repaired", 1);
  const Report health{experiment_.scratch().write("health", experiment_.ctl({"health"}).out)};
  EXPECT_EQ(health.count("errors/corrected"), 1);
  EXPECT_THAT(health.text("parts/0/name"), testing::StartsWith("leader:0x"));
  EXPECT_EQ(health.text("queue/0/detector"), "patrol");
  EXPECT_GT(health.number("work_done_seconds"), 0);
  EXPECT_THAT(experiment_.ctl({"metrics"}).out,
              HasSubstr("# TYPE twinvm_errors_total counter\n"
                        "twinvm_errors_total{class=\"corrected\"} 1\n"));
}

}  // namespace
}  // namespace twinvm::test
