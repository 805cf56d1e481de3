// What a domain needs of `--disk`.

#include <fcntl.h>
#include <gtest/gtest.h>

#include "platforms/pc/disk_image.h"
#include "support/scratch.h"

namespace twinvm::pc {
namespace {

int access_to(const DiskImage& disk) {
  return ::fcntl(disk.file->descriptor(), F_GETFL) & O_ACCMODE;
}

TEST(DiskSpecs, AllowAnyPathAndASerialNumber) {
  const test::Scratch scratch;
  const std::string path = scratch.write("a,serial=b,ro", std::string(kKiB, 'x'));
  for (const bool read_only : {false, true}) {
    const DiskImage disk = open_disk(path + (read_only ? ",ro" : ",rw") + ",serial=c d", false);
    EXPECT_EQ(disk.read_only, read_only);
    EXPECT_EQ(access_to(disk), read_only ? O_RDONLY : O_RDWR);
    EXPECT_EQ(disk.serial, "c d");
  }
}

TEST(DiskSpecs, AnOverlayNeedsNoRightToWrite) {
  const test::Scratch scratch;
  const DiskImage disk = open_disk(scratch.write("disk", std::string(kKiB, 'x')), true);
  EXPECT_FALSE(disk.read_only);
  EXPECT_EQ(access_to(disk), O_RDONLY);
}

}  // namespace
}  // namespace twinvm::pc
