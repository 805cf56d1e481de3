#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>

#include <csignal>
#include <random>
#include <thread>

#include "support/seed.h"
#include "system/boot/boot.h"
#include "system/durable/job.h"

namespace twinvm::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

using Resuming = JobModeTest;
INSTANTIATE_TEST_SUITE_P(, Resuming, both_modes(), parameter_name);

TEST_P(Resuming, UndoesWhatFollowedTheCheckpointAndGoesOnInTheOtherMode) {
  save_and_kill({"--mode", GetParam()});
  EXPECT_EQ(run(resume({"--mode", other_mode(GetParam())}, ">>out")), Outcome{});
  EXPECT_TRUE(ended_as_native());
  EXPECT_EQ(report().text("mode"), other_mode(GetParam()));
  EXPECT_EQ(report().count("divergences"), 0);
}

TEST_P(Resuming, SigtermSavesAndRepeatsNothingOnAPipe) {
  Running first{job({"--mode", GetParam()})};
  ASSERT_TRUE(first.await("round 25 "));
  first.signal(SIGTERM);
  const Outcome before = first.wait();
  EXPECT_EQ(before.status, 128 + SIGTERM);
  EXPECT_THAT(before.err, HasSubstr("saved in " + saves()));

  const Outcome after = run(resume());
  EXPECT_EQ(after.status, 0) << after;
  EXPECT_EQ(before.out + after.out, native_output());
  EXPECT_EQ(report().text("mode"), GetParam());
}

TEST_P(Resuming, KeepsAnOverlay) {
  const auto untouched = tree_of(work_.path());
  Running first{job({"--mode", GetParam(), "--overlay", "--save-every", "20ms"})};
  ASSERT_TRUE(first.await("round 40 "));
  first.signal(SIGTERM);
  const std::string before = first.wait().out;
  const Outcome after = run(resume());
  EXPECT_EQ(before + after.out, native_output()) << after;
  EXPECT_EQ(tree_of(work_.path()), untouched);
}

using ResumedJob = JobTest;

TEST_F(ResumedJob, RefillsAnOutputThatTheShellEmptied) {
  save_and_kill({}, ">out 2>&1");
  EXPECT_EQ(run(resume({}, ">out 2>&1")), Outcome{});
  EXPECT_TRUE(ended_as_native());
}

TEST_F(ResumedJob, GoesOnInItsOutputFileWithoutARedirection) {
  save_and_kill({});
  EXPECT_EQ(run(resume()),
            (Outcome{0, "", "twinvm: standard output goes on in " + in_work("out") + "\n"}));
  EXPECT_TRUE(ended_as_native());
}

TEST_F(ResumedJob, PutsJustTheRestIntoAnotherOutputFile) {
  save_and_kill({});
  EXPECT_THAT(run(resume({}, ">rest")).err, HasSubstr("earlier part of standard output"));
  EXPECT_EQ(work_.read("out") + work_.read("rest"), native_output());
}

TEST_F(ResumedJob, SaysWhereAPipeGoesOn) {
  save_and_kill({}, "");
  const Outcome outcome = run(resume());
  const std::string whole = native_output();
  EXPECT_THAT(whole, EndsWith(outcome.out));
  EXPECT_THAT(outcome.err,
              HasSubstr("first " + std::to_string(whole.size() - outcome.out.size()) + " bytes"));
}

TEST_F(ResumedJob, ReadsOnInAFileOnStandardInput) {
  work_.write("lines", numbered_lines("", 1, 300));
  const std::string script =
      "import os, time\n"
      "while c := os.read(0, 4): os.write(1, c); time.sleep(.002)";
  Running first{twinvm(
      {"exec", "--checkpoint-dir", saves(), "--", "/usr/bin/python3", "-uSc", script}, "<lines")};
  ASSERT_TRUE(first.await("20\n"));
  first.signal(SIGTERM);
  const std::string before = first.wait().out;
  EXPECT_EQ(before + run(resume()).out, work_.read("lines"));
}

TEST_F(ResumedJob, NeedsItsLocksBack) {
  save_and_kill({});
  {
    const Fd log = open_file(in_work("log"), O_RDONLY);
    ASSERT_EQ(::flock(log.get(), LOCK_SH | LOCK_NB), 0);
    EXPECT_THAT(run(resume({}, ">>out")).err, HasSubstr("had a lock on " + in_work("log")));
  }
  Running running{resume({"--paused"}, ">>out")};
  while (ctl({"status"}).status != 0) std::this_thread::sleep_for(5ms);
  ASSERT_EQ(ctl({"checkpoint"}).status, 0);
  struct flock range {
    .l_type = F_WRLCK
  };
  ASSERT_EQ(::fcntl(open_file(in_work("table"), O_RDWR).get(), F_GETLK, &range), 0);
  EXPECT_EQ(range.l_pid, running.pid());
  EXPECT_EQ(range.l_len, 100);
  ASSERT_EQ(ctl({"resume"}).status, 0);
  EXPECT_EQ(running.wait(), Outcome{});
  EXPECT_TRUE(ended_as_native());
}

TEST_F(ResumedJob, IsNotRunAgainOnceItHasEnded) {
  ASSERT_EQ(run(job({"--save-every", "50ms"}, ">out")), Outcome{});
  const Outcome ended = run(resume({}, ">>out"));
  EXPECT_EQ(ended.status, 0);
  EXPECT_THAT(ended.err, HasSubstr("has already ended"));
  EXPECT_TRUE(ended_as_native());
  EXPECT_EQ(run(resume({"--again"}, ">>out")), Outcome{});
  EXPECT_TRUE(ended_as_native());
}

using LongResumedJob = ResumedJob;

TEST_F(LongResumedJob, NeedsNoLinkToADeletedFileThatOnlyOlderCheckpointsDid) {
  rounds_ = 2000;
  Running running{job({"--save-every", "1h"}, ">out")};
  await_round(1);
  const Fd unlinked = open_file(in_work("unlinked"), O_PATH);
  ASSERT_EQ(ctl({"checkpoint"}).status, 0);
  await_round(22);
  // The job writes to it during each save, also during the one that drops the journal's link.
  const auto links = [&] {
    return std::filesystem::hard_link_count(fmt::format("/proc/self/fd/{}", unlinked.get()));
  };
  while (links() != 0) ASSERT_EQ(ctl({"checkpoint"}).status, 0);
  running.signal(SIGKILL);
  ASSERT_EQ(running.wait().status, 128 + SIGKILL);
  EXPECT_EQ(run(resume({}, ">>out")), Outcome{});
  EXPECT_TRUE(ended_as_native());
}

/// Each of its runs is killed at a random moment: early ones while files are being put back, and
/// the others mostly during a save, as one follows another.
class LongKilledJob : public JobModeTest {
 protected:
  void survive(Arguments options, const std::string& faults) {
    constexpr unsigned kKills = 50;
    rounds_ = 1000;
    pause_ = 8ms;
    std::mt19937_64 random{seed()};
    options.insert(options.end(), {"--mode", GetParam(), "--save-every", "30ms"});
    unsigned during_a_save = 0;
    unsigned during_a_resume = 0;
    for (unsigned kills = 0; kills < kKills; ++kills) {
      std::filesystem::remove(scratch_ / "events");
      const std::size_t logged = log_size();
      const std::string mode = random() % 4 == 0 ? other_mode(GetParam()) : GetParam();
      const Arguments again{"--mode",       mode,
                            "--fault-rate", mode == "reliable" ? faults : "0",
                            "--seed",       std::to_string(random())};
      Running running{kills == 0 ? job(options, ">out") : resume(again, ">>out")};
      if (kills % 3 != 1) await_save();
      if (kills % 3 == 2) await_path(saves() + "/checkpoint.part");
      std::this_thread::sleep_for(random() % std::array{150'000, 40'000, 500}[kills % 3] * 1us);
      running.signal(SIGKILL);
      const Outcome outcome = running.wait();
      ASSERT_EQ(outcome, Outcome{128 + SIGKILL}) << "kill " << kills;
      during_a_save += std::filesystem::exists(saves() + "/checkpoint.part") ? 1 : 0;
      during_a_resume += log_size() <= logged ? 1 : 0;
    }
    EXPECT_EQ(run(resume({"--save-every", "1s"}, ">>out")), Outcome{});
    EXPECT_TRUE(ended_as_native());
    EXPECT_GT(during_a_save, 0U);
    EXPECT_GT(during_a_resume, 0U);
    std::cout << during_a_save << " kills left a save unfinished, and " << during_a_resume
              << " came before the job had got any further\n";
  }

 private:
  /// A resume from the first checkpoint takes the log away again.
  std::size_t log_size() const {
    return std::filesystem::exists(in_work("log")) ? work_.read("log").size() : 0;
  }

  static void await(const std::function<bool()>& condition) {
    for (const Instant limit = Clock::now() + 30s; !condition() && Clock::now() < limit;) {
      std::this_thread::sleep_for(200us);
    }
  }
  static void await_path(const std::string& path) {
    await([&] { return std::filesystem::exists(path); });
  }
  void await_save() const {
    await_path(scratch_ / "events");
    await([&] { return scratch_.read("events").find("\"save\"") != std::string::npos; });
    await_round(1);
  }
};
INSTANTIATE_TEST_SUITE_P(, LongKilledJob, both_modes(), parameter_name);

TEST_P(LongKilledJob, EndsAsAnUndisturbedRunDoes) { survive({}, "10"); }

}  // namespace
}  // namespace twinvm::test
