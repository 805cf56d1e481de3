#include "system/boot/boot.h"

#include <gmock/gmock.h>

#include <csignal>
#include <random>
#include <thread>

#include "support/disk.h"
#include "support/product.h"
#include "support/seed.h"
#include "system/durable/job.h"

namespace twinvm::test {
namespace {

using BootResumed = BootModeTest;
INSTANTIATE_TEST_SUITE_P(, BootResumed, both_modes(), parameter_name);

TEST_P(BootResumed, GoesOnWithItsDevicesInTheOtherMode) {
  const std::string saves = scratch_ / "saves";
  const std::string disk = scratch_.write("disk", std::string(4096, 'x'));
  Running first{
      bare("echo", in_mode({"--checkpoint-dir", saves, "--disk", disk, "--net", "user"}))};
  first.send("one\n");
  ASSERT_TRUE(first.await("one\n"));
  first.signal(SIGTERM);
  ASSERT_EQ(first.wait().status, 128 + SIGTERM);

  const Command resume{
      .arguments = {twinvm_binary(), "resume", "--mode", other_mode(GetParam()), saves},
      .input = "two\n\x04"};
  const auto time = std::filesystem::last_write_time(disk);
  std::filesystem::last_write_time(disk, time + 1s);
  EXPECT_THAT(run(resume).err, testing::HasSubstr(disk + " has been changed by someone else"));
  std::filesystem::last_write_time(disk, time);
  const Outcome outcome = run(resume);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "two\n");
}

using LongBootResumedImage = BootTest;

TEST_F(LongBootResumedImage, AQcow2ImageAndItsMirrorGoBackToTheCheckpoint) {
  const std::string saves = scratch_ / "saves", socket = scratch_ / "qmp",
                    top = scratch_ / "top.qcow2";
  const std::string base = scratch_.write("base", std::string(kMiB, 'x')),
                    mirror = scratch_ / "mirror";
  must_run({{"qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", base, top}});
  Running first{bare("disk", {"--checkpoint-dir", saves, "--save-every", "1h", "--qmp", socket,
                              "--disk", top + ",mirror=" + mirror})};
  ASSERT_TRUE(first.await("ready\n")) << first.err();
  must_run({{twinvm_binary(), "ctl", socket, "checkpoint"}});
  first.send("wwr");
  ASSERT_TRUE(first.await("read 0\n")) << first.out() << first.err();
  first.signal(SIGKILL);
  first.wait();

  const Command resume{.arguments = {twinvm_binary(), "resume", saves}, .input = "q"};
  const auto time = std::filesystem::last_write_time(base);
  std::filesystem::last_write_time(scratch_.write("base", std::string(kMiB, 'y')), time + 1s);
  EXPECT_THAT(run(resume).err, testing::HasSubstr(base + " has been changed by someone else"));
  std::filesystem::last_write_time(scratch_.write("base", std::string(kMiB, 'x')), time);
  must_run(resume);
  for (const std::string& image : {top, mirror}) {
    EXPECT_EQ(run({{"qemu-img", "compare", "-f", "raw", "-F", "qcow2", base, image}}).status, 0)
        << image;
    EXPECT_EQ(run({{"qemu-img", "check", "-f", "qcow2", image}}).status, 0) << image;
  }
}

TEST_F(LongBootResumedImage, AnOverlayOnAQcow2ImageIsSavedAndLeavesItAsItIs) {
  const std::string saves = scratch_ / "saves";
  must_run({{"qemu-img", "create", "-f", "qcow2", scratch_ / "disk.qcow2", "1G"}});
  const std::string before = scratch_.read("disk.qcow2");
  Running first{
      bare("disk", {"--checkpoint-dir", saves, "--overlay", "--disk", scratch_ / "disk.qcow2"})};
  first.send("w");
  ASSERT_TRUE(first.await("wrote 0\n")) << first.out() << first.err();
  first.signal(SIGTERM);
  first.wait();
  EXPECT_EQ(must_run({.arguments = {twinvm_binary(), "resume", saves}, .input = "rq"}), "read 0\n");
  EXPECT_TRUE(scratch_.read("disk.qcow2") == before);
}

/// Where KVM runs no kernel, this is in the nested host already, and so only TwinVM is killed.
using LongBootKilled = BootTest;

TEST_F(LongBootKilled, LinuxEndsWithTheSameFileOnACleanDisk) {
  constexpr unsigned kKills = 20;
  const std::string saves = scratch_ / "saves";
  const std::string disk = make_disk();
  // Each line follows from the disk's own copy of the one before, read past the guest's cache.
  const std::string job =
      "job=\"mount /dev/vda /mnt; cd /mnt; echo 0 >last; echo mounted; "
      "for i in $(seq 1 60); do dd if=last iflag=direct 2>/dev/null | md5sum >next; "
      "cat next >>all; mv next last; sync; done; echo written; read x; cd /; umount /mnt\"";
  std::mt19937_64 random{seed()};
  const auto resume = [&](const std::string& mode) {
    return Command{.arguments = {twinvm_binary(), "resume", "--mode", mode, "--save-every", "150ms",
                                 "--events", scratch_ / "events", saves},
                   .timeout = 10min};
  };
  {
    Running first{linux_image("cloud", {"--mode", "performance", "--memory", "128M", "--disk", disk,
                                        "--append", job, "--checkpoint-dir", saves})};
    ASSERT_TRUE(first.await("mounted")) << first.out() << first.err();
    first.signal(SIGTERM);
    ASSERT_EQ(first.wait().status, 128 + SIGTERM);
  }

  unsigned while_writing = 0;
  for (unsigned kills = 0; kills < kKills; ++kills) {
    std::filesystem::remove(scratch_ / "events");
    const auto before = std::filesystem::last_write_time(disk);
    Running running{resume(kills % 4 == 0 ? "reliable" : "performance")};
    // Most are killed soon after they have written to the disk, and some only after a save.
    const auto ready = [&] {
      if (kills % 5 == 1) return true;
      if (kills % 5 != 0) return std::filesystem::last_write_time(disk) > before;
      return std::filesystem::exists(scratch_ / "events") &&
             scratch_.read("events").find("\"save\"") != std::string::npos;
    };
    for (const Instant limit = Clock::now() + (kills % 5 == 0 ? 30s : 5s);
         !ready() && Clock::now() < limit;) {
      std::this_thread::sleep_for(20ms);
    }
    std::this_thread::sleep_for(random() % 400 * 1ms);
    running.signal(SIGKILL);
    const Outcome outcome = running.wait();
    ASSERT_EQ(outcome.status, 128 + SIGKILL) << "kill " << kills << ": " << outcome;
    while_writing += std::filesystem::last_write_time(disk) > before ? 1 : 0;
  }
  Command last = resume("performance");
  last.arguments.insert(last.arguments.end(), {"--save-every", "5s"});
  last.input = "\n";
  const Outcome outcome = run(last);
  ASSERT_EQ(outcome.status, 0) << outcome;

  const Outcome native = run({.arguments = {"sh", "-c",
                                            "echo 0 >last; for i in $(seq 1 60); do md5sum <last "
                                            ">next; cat next; mv next last; done"},
                              .directory = scratch_.path()});
  EXPECT_EQ(read_from_disk(disk, "all"), native.out);
  EXPECT_TRUE(disk_is_clean(disk));
  EXPECT_GT(while_writing, 0U);
  std::cout << while_writing << " kills came after the guest had written to its disk\n";
}

}  // namespace
}  // namespace twinvm::test
