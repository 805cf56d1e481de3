#include "world/disk/disk.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include "base/seal.h"
#include "support/scratch.h"

namespace twinvm::test {
namespace {

TEST(DiskRetry, DoesNotWriteDataThatWasDamagedMeanwhile) {
  const Scratch scratch;
  Telemetry telemetry;
  ras::Health health{telemetry};
  ras::Disk disk{"disk0",
                 std::make_shared<world::HostFile>(open_file(scratch.write("disk", "old"), O_RDWR)),
                 {},
                 1min,
                 health};
  Request write{.op = Op::write_at, .data = copy_of(bytes_of_text("new"))};
  const Telemetry::Subscription flip{telemetry, [&](const Event&) { write.data[0] ^= 1; }};
  disk.find("disk0")->inject(ras::DiskFault::io, 1);
  EXPECT_THROW(disk.perform(write), LostCopy);
  EXPECT_EQ(scratch.read("disk"), "old");
}

}  // namespace
}  // namespace twinvm::test
