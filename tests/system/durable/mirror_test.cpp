#include <gmock/gmock.h>

#include <csignal>

#include "support/product.h"
#include "system/boot/boot.h"

namespace twinvm::test {
namespace {

/// guest/tests/bare/disk, with other contents at each "w", and a check of them at each "r".
class BootMirrorResumed : public BootTest {
 protected:
  /// Writes once before a checkpoint and twice after it, and is killed.
  void save_and_kill(const std::string& fault_after_it) const {
    Running running{bare("disk", {"--disk", disk_ + ",mirror=" + mirror_, "--checkpoint-dir",
                                  saves_, "--save-every", "1h", "--qmp", scratch_ / "qmp"})};
    const auto ctl = [&](Arguments words) {
      words.insert(words.begin(), {twinvm_binary(), "ctl", scratch_ / "qmp"});
      return run({words}).status;
    };
    ASSERT_TRUE(running.await("ready\n")) << running.err();
    running.send("w");
    ASSERT_TRUE(running.await("wrote 0\n"));
    ASSERT_EQ(ctl({"checkpoint"}), 0);
    running.send("w");
    ASSERT_TRUE(running.await("wrote 0\n"));
    ASSERT_TRUE(fault_after_it.empty() || ctl({"inject", fault_after_it}) == 0);
    running.send("w");
    ASSERT_TRUE(running.await("wrote 0\n"));
    running.signal(SIGKILL);
    running.wait();
  }

  Outcome resume(const std::string& keys) const {
    return run({.arguments = {twinvm_binary(), "resume", saves_}, .input = keys});
  }

  std::string disk_ = scratch_.write("disk", std::string(64 * kKiB, '.'));
  std::string mirror_ = scratch_ / "mirror";
  std::string saves_ = scratch_ / "saves";
};

TEST_F(BootMirrorResumed, BothFilesArePutBackAndGoOn) {
  save_and_kill("");
  ASSERT_EQ(scratch_.read("mirror")[0], 'c');
  const auto time = std::filesystem::last_write_time(mirror_);
  std::filesystem::last_write_time(mirror_, time + std::chrono::hours{1});
  EXPECT_THAT(resume("q").err, testing::HasSubstr(mirror_ + " has been changed"));
  std::filesystem::last_write_time(mirror_, time);

  const Outcome outcome = resume("rwq");
  EXPECT_EQ(outcome.out, "read 0\nwrote 0\n") << outcome;
  EXPECT_EQ(scratch_.read("disk")[0], 'b');
  EXPECT_TRUE(scratch_.read("disk") == scratch_.read("mirror"));
}

using LongBootMirrorResumed = BootMirrorResumed;

TEST_F(LongBootMirrorResumed, AFileThatFailedAfterTheCheckpointStaysOut) {
  save_and_kill("device=disk0/image,error=io,times=100");
  const std::string stale = scratch_.read("disk");
  const Outcome outcome = resume("rwwq");
  EXPECT_EQ(outcome.out, "read 0\nwrote 0\nwrote 0\n") << outcome;
  EXPECT_THAT(outcome.err, testing::HasSubstr(mirror_ + " goes on alone"));
  EXPECT_EQ(scratch_.read("mirror")[0], 'c');
  EXPECT_TRUE(scratch_.read("disk") == stale);
}

}  // namespace
}  // namespace twinvm::test
