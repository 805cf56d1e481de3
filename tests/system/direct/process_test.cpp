// A replica's process on the host: what it needs, and how it ends.

#include <gmock/gmock.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "support/eventually.h"
#include "support/experiment.h"
#include "support/hosts.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

/// One of the fields of /proc/PID/stat, counted from 1. Empty if the process is gone.
std::string stat_field(pid_t process, int number) {
  std::ifstream file{"/proc/" + std::to_string(process) + "/stat"};
  std::string field;
  for (int i = 0; i < number; ++i) file >> field;
  return field;
}

class DirectProcess : public testing::Test {
 protected:
  /// Returns once the self-test's replicas have gone.
  Running& start(const Command& command, const std::string& mode, const std::string& greeting) {
    Running& guest = experiment_.start(command, {"--host", "direct", "--mode", mode});
    EXPECT_TRUE(guest.await(greeting));
    EXPECT_TRUE(eventually([&] {
      replicas_ = replicas_of(guest.pid());
      return replicas_.size() == (mode == "reliable" ? 2 : 1);
    }));
    return guest;
  }

  Running& start_looping(const std::string& mode) {
    return start({{guest_program("loops"), "forever", "0", "announce"}}, mode, "looping\n");
  }

  Experiment experiment_;
  std::vector<pid_t> replicas_;
};

TEST_F(DirectProcess, DiesWithTheMonitor) {
  Running& guest = start_looping("reliable");
  guest.signal(SIGKILL);
  EXPECT_EQ(guest.wait().status, 128 + SIGKILL);
  for (const pid_t replica : replicas_) {
    EXPECT_TRUE(eventually([&] { return stat_field(replica, 3).find_first_of("RSD") != 0; }));
  }
}

TEST_F(DirectProcess, StandsStillWhileTheMonitorIsSuspended) {
  constexpr int kUserTicks = 14;
  Running& guest = start_looping("performance");
  const auto runs = [&] {
    const std::string before = stat_field(replicas_.at(0), kUserTicks);
    std::this_thread::sleep_for(100ms);
    return stat_field(replicas_.at(0), kUserTicks) != before;
  };
  guest.signal(SIGSTOP);
  EXPECT_TRUE(eventually([&] { return !runs(); }));
  guest.signal(SIGCONT);
  EXPECT_TRUE(eventually(runs));
  guest.signal(SIGTERM);
  EXPECT_EQ(guest.wait().status, 128 + SIGTERM);
}

TEST_F(DirectProcess, ThatIsKilledIsOneMoreFaultInReliableMode) {
  const std::string first = "nap\n";
  const std::string rest = "work 1000\nnap\nwork 1000\n";
  Running& guest = start({{guest_program("victim")}, first}, "reliable", "napped");
  ::kill(replicas_.at(seed() % 2), SIGKILL);
  guest.send(rest);
  EXPECT_TRUE(same_outcome(run({{guest_program("victim")}, first + rest}), guest.finish()));
  EXPECT_GE(experiment_.report().count("rollbacks"), 1);
  EXPECT_THAT(experiment_.events(), testing::ContainsRegex("differs|missed the rendezvous"));
}

TEST_F(DirectProcess, ThatIsKilledEndsPerformanceModeWithTheCause) {
  Running& guest = start_looping("performance");
  ::kill(replicas_.at(0), SIGKILL);
  const Outcome outcome = guest.wait();
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("its process was killed"));
}

TEST_F(DirectProcess, NeedsNothingThatAContainerOnAnOldKernelLacks) {
  const Command zstd{{"zstd", "-9", "-T2"}, wordy_text(6 * kMiB, seed())};
  const std::string report = experiment_.scratch() / "report";
  Command contained = under_exec(zstd, {"--host", "direct", "--report", report, "--fault-rate",
                                        "20", "--inject", "reg=rip,bit=40,at=0ms"});
  contained.arguments.insert(contained.arguments.begin(), guest_program("in_container"));
  EXPECT_TRUE(same_outcome(run(zstd), run(contained)));
  EXPECT_GE(Report{report}.count("rollbacks"), 1);
}

TEST_F(DirectProcess, StartsWithoutStandardDescriptorsAndWithChildrenIgnored) {
  const Outcome outcome =
      run({{"bash", "-c", "trap '' CHLD; exec \"$0\" exec -- sh -c 'exit 7' <&- >&- 2>&-",
            twinvm_binary()}});
  EXPECT_EQ(outcome.status, 7);
}

}  // namespace
}  // namespace twinvm::test
