// These need no KVM: TwinVM refuses before it looks for one.

#include <gmock/gmock.h>

#include <filesystem>

#include "base/fd.h"
#include "platforms/pc/disk_image.h"
#include "support/product.h"
#include "system/boot/boot.h"

namespace twinvm::test {
namespace {

class RefusedBoot : public BootTest {
 protected:
  void expect_refusal(const Arguments& options, const std::string& cause) {
    const Outcome outcome = run(bare("lifecycle", options));
    EXPECT_EQ(outcome.status, 125) << outcome;
    EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
    EXPECT_EQ(report().count("exit_status"), 125);
  }

  std::string blank(const std::string& name, std::size_t size) {
    std::string path = scratch_.write(name, "");
    std::filesystem::resize_file(path, size);
    return path;
  }
};

TEST_F(RefusedBoot, WrongKernels) {
  const Bytes whole = read_file(guest_program("bare_lifecycle"));
  const std::string half = scratch_.write("half", text_of(whole).substr(0, whole.size() / 2));
  expect_refusal({"--kernel", half}, half + ": the ELF file is truncated");
  expect_refusal({"--kernel", scratch_ / "absent"}, "absent: No such file");
  expect_refusal({"--kernel", scratch_.write("text", "hello")}, "not a kernel");
  expect_refusal({"--kernel", "/dev/zero"}, "not a regular file");
  expect_refusal({"--kernel", "/bin/sh"}, "twinvm exec");
}

TEST_F(RefusedBoot, InitrdThatDoesNotFit) {
  expect_refusal({"--initrd", blank("large", 15 * kMiB)}, "does not fit: with the kernel it needs");
  expect_refusal({"--initrd", blank("huge", 64 * kGiB)}, "does not fit");
}

TEST_F(RefusedBoot, DiskWithoutAKernel) {
  expect_refusal({"--kernel", "", "--disk", blank("disk", kMiB)},
                 "found disk 0 with no file system");
  expect_refusal({"--kernel", ""}, "there is nothing to boot");
}

TEST_F(RefusedBoot, WrongSharesAndCommands) {
  expect_refusal({"--share", scratch_ / "absent"}, "absent: No such file");
  expect_refusal({"--share", blank("file", 0)}, "it is not a folder");
  expect_refusal({"--share", scratch_ / ".,tag=a b"}, "is not a tag");
  expect_refusal({"--share", scratch_.path(), "--disk", blank("disk", kMiB)},
                 "lies in the shared folder");
  expect_refusal({"--share", scratch_.path(), "--checkpoint-dir", scratch_ / "saves"},
                 "lies in the shared folder");
  expect_refusal({"--", "true"}, "only a Linux can run a command");
}

TEST_F(RefusedBoot, InputThatACommandWouldNeverSee) {
  Command command = bare("lifecycle", {"--", "sort"});
  command.arguments.insert(command.arguments.begin(),
                           {"sh", "-c", R"("$@" <"$0")", scratch_.write("input", "b\na\n")});
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, testing::HasSubstr("cannot read a file or a pipe on standard input"));
}

TEST_F(RefusedBoot, WrongDisks) {
  expect_refusal({"--disk", scratch_ / "absent"}, "absent: No such file");
  expect_refusal({"--disk", scratch_.path()}, "neither a file nor a block device");
  expect_refusal({"--disk", blank("tiny", 100)}, "smaller than one sector");
  expect_refusal({"--disk", scratch_.write("my disk.vmdk", "KDMV")},
                 "qemu-img convert -f vmdk -O qcow2 '" + scratch_ / "my disk.vmdk" + "' '" +
                     scratch_ / "my disk.qcow2" + "'");
}

TEST_F(RefusedBoot, LockedDisk) {
  const std::string disk = blank("disk", kMiB);
  expect_refusal({"--disk", disk, "--disk", disk}, "is locked");
  {
    const pc::DiskImage writer = pc::open_disk(disk, false);
    expect_refusal({"--disk", disk + ",ro"}, "is locked");
  }
  const pc::DiskImage reader = pc::open_disk(disk + ",ro", false);
  expect_refusal({"--disk", disk}, "is locked");
  EXPECT_TRUE(pc::open_disk(disk + ",ro", false).read_only);
}

using NestedBoot = BootTest;

TEST_F(NestedBoot, KeepsItsDiskLockedOutHere) {
  const std::string disk = scratch_.write("disk", std::string(kMiB, '\0'));
  Running running{bare("echo", {"--host", "nested", "--disk", disk})};
  ASSERT_TRUE(running.await("ready")) << running.err();
  EXPECT_NE(run({.arguments = {"flock", "--nonblock", "--shared", disk, "true"}}).status, 0);
  EXPECT_ANY_THROW(pc::open_disk(disk, false));
  running.send("\001x");
  EXPECT_EQ(running.wait().status, 0);
}

}  // namespace
}  // namespace twinvm::test
