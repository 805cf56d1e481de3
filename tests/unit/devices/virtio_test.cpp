#include <gtest/gtest.h>

#include "driver.h"

namespace twinvm::devices::test {
namespace {

Bytes pattern(std::size_t size) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = i % 251 + 1;
  return bytes;
}

class VirtioBlock : public testing::Test, protected Driver {
 protected:
  static constexpr std::uint32_t kDiskSize = 6 * kMiB;
  static constexpr std::uint64_t kStatus = kFreeRam + 16;
  static constexpr std::uint64_t kData = kFreeRam + 32;

  explicit VirtioBlock(bool read_only = false)
      : Driver(virtio::Block{{kDiskSize + 100, read_only, "first"}}, 7 * kMiB) {
    start(offered());
  }

  void send(std::uint32_t type, std::uint64_t sector, std::vector<Buffer> buffers) {
    ram.put(kFreeRam, bytes_of(virtio_blk_outhdr{type, 0, sector}));
    ram.bytes[kStatus] = 0xff;
    buffers.insert(buffers.begin(), {kFreeRam, 16});
    buffers.push_back({kStatus, 1, true});
    submit(0, buffers);
  }

  int request(std::uint32_t type, std::uint64_t sector, std::vector<Buffer> buffers = {}) {
    send(type, sector, std::move(buffers));
    while (block().has_work()) block().serve(ram, disk);
    return ram.bytes[kStatus];
  }

  virtio::Block& block() { return model<virtio::Block>(); }

  FakeDisk disk{kDiskSize};
};

struct VirtioReadOnlyBlock : VirtioBlock {
  VirtioReadOnlyBlock() : VirtioBlock(true) {}
};

TEST_F(VirtioBlock, ReadsBackWhatItWroteHoweverItIsCutUp) {
  EXPECT_EQ(bus.read(region(VIRTIO_PCI_CAP_DEVICE_CFG), 8), kDiskSize / 512);
  ram.put(kData, pattern(1024));
  EXPECT_EQ(request(VIRTIO_BLK_T_OUT, 3, {{kData, 7}, {kData + 7, 1017}}), VIRTIO_BLK_S_OK);
  EXPECT_EQ(rings[0].last_used(ram).len, 1);
  EXPECT_EQ(copy_of(ByteView{disk.bytes}.subspan(3 * 512, 1024)), pattern(1024));

  const std::uint64_t copy = kData + 2000;
  EXPECT_EQ(request(VIRTIO_BLK_T_IN, 3, {{copy, 1000, true}, {copy + 1000, 24, true}}), 0);
  EXPECT_EQ(rings[0].last_used(ram).len, 1025);
  EXPECT_EQ(ram.at(copy, 1024), pattern(1024));
}

TEST_F(VirtioBlock, TheHeaderDataAndStatusMayShareBuffers) {
  ram.put(kFreeRam, bytes_of(virtio_blk_outhdr{VIRTIO_BLK_T_IN, 0, 0}));
  ram.put(kData, pattern(513));
  submit(0, {{kFreeRam, 5}, {kFreeRam + 5, 11}, {kData, 513, true}});
  block().serve(ram, disk);
  EXPECT_EQ(ram.at(kData, 513), Bytes(513));
}

TEST_F(VirtioBlock, FlushesWhenAskedOrAfterEachWriteIfTheDriverCannotAsk) {
  request(VIRTIO_BLK_T_OUT, 0, {{kData, 512}});
  EXPECT_EQ(disk.flushes, 0);
  EXPECT_EQ(request(VIRTIO_BLK_T_FLUSH, 0), VIRTIO_BLK_S_OK);
  EXPECT_EQ(disk.flushes, 1);
  start(kModern);
  request(VIRTIO_BLK_T_OUT, 0, {{kData, 512}});
  EXPECT_EQ(disk.flushes, 2);
}

TEST_F(VirtioBlock, GivesItsSerialPadded) {
  ram.put(kData, pattern(20));
  EXPECT_EQ(request(VIRTIO_BLK_T_GET_ID, 0, {{kData, 20, true}}), VIRTIO_BLK_S_OK);
  EXPECT_EQ(text_of(ram.at(kData, 20)), "first" + std::string(15, 0));
}

TEST_F(VirtioBlock, BadRequestsAndDiskFailuresAreErrorsNotResets) {
  const std::uint64_t last = kDiskSize / 512 - 1;
  EXPECT_EQ(request(VIRTIO_BLK_T_OUT, last, {{kData, 1024}}), VIRTIO_BLK_S_IOERR);
  EXPECT_EQ(request(VIRTIO_BLK_T_OUT, 1ULL << 55, {{kData, 512}}), VIRTIO_BLK_S_IOERR);
  EXPECT_EQ(request(VIRTIO_BLK_T_IN, 0, {{kData, 100, true}}), VIRTIO_BLK_S_IOERR);
  EXPECT_EQ(request(VIRTIO_BLK_T_DISCARD, 0), VIRTIO_BLK_S_UNSUPP);
  EXPECT_EQ(disk.moved, 0);
  disk.failing = true;
  EXPECT_EQ(request(VIRTIO_BLK_T_IN, 0, {{kData, 512, true}}), VIRTIO_BLK_S_IOERR);
  EXPECT_EQ(request(VIRTIO_BLK_T_OUT, 0, {{kData, 512}}), VIRTIO_BLK_S_IOERR);
  EXPECT_EQ(request(VIRTIO_BLK_T_FLUSH, 0), VIRTIO_BLK_S_IOERR);
  disk.failing = false;
  EXPECT_EQ(request(VIRTIO_BLK_T_OUT, last, {{kData, 512}}), VIRTIO_BLK_S_OK);
}

TEST_F(VirtioBlock, ARequestWithNoPlaceForAStatusNeedsAReset) {
  submit(0, {{kFreeRam, 16}});
  block().serve(ram, disk);
  EXPECT_TRUE(needs_reset());
}

TEST_F(VirtioBlock, ALongRequestTakesSeveralCallsAndSurvivesAnException) {
  ram.put(kData, pattern(kDiskSize));
  send(VIRTIO_BLK_T_OUT, 0, {{kData, kDiskSize}});
  block().serve(ram, disk);
  EXPECT_LE(disk.moved, 3 * kMiB);
  EXPECT_EQ(rings[0].finished(ram), 0);
  disk.throws_once = true;
  EXPECT_THROW(block().serve(ram, disk), std::runtime_error);
  while (block().has_work()) block().serve(ram, disk);
  EXPECT_EQ(disk.moved, kDiskSize);
  EXPECT_TRUE(disk.bytes == pattern(kDiskSize));
}

TEST_F(VirtioBlock, AHeaderThatChangesMidwayIsCheckedAgain) {
  send(VIRTIO_BLK_T_IN, 0, {{kData, kDiskSize, true}});
  block().serve(ram, disk);
  ram.put(kFreeRam, bytes_of(virtio_blk_outhdr{VIRTIO_BLK_T_OUT, 0, 0}));
  block().serve(ram, disk);
  EXPECT_EQ(ram.bytes[kStatus], VIRTIO_BLK_S_IOERR);
}

TEST_F(VirtioBlock, AResetAbandonsTheRequestInFlight) {
  send(VIRTIO_BLK_T_OUT, 0, {{kData, kDiskSize}});
  block().serve(ram, disk);
  disk.moved = 0;
  start();
  block().serve(ram, disk);
  EXPECT_EQ(disk.moved, 0);
}

TEST_F(VirtioReadOnlyBlock, SaysSoAndRefusesWrites) {
  EXPECT_NE(offered() & feature(VIRTIO_BLK_F_RO), 0);
  EXPECT_EQ(request(VIRTIO_BLK_T_OUT, 0, {{kData, 512}}), VIRTIO_BLK_S_IOERR);
  EXPECT_EQ(disk.moved, 0);
  EXPECT_EQ(request(VIRTIO_BLK_T_IN, 0, {{kData, 512, true}}), VIRTIO_BLK_S_OK);
}

class VirtioNet : public testing::Test, protected Driver {
 protected:
  VirtioNet() : Driver(virtio::Net{{2, 0, 0, 1, 2, 3}}) { start(offered()); }

  virtio::Net& net() { return model<virtio::Net>(); }

  FakeNetwork network;
};

TEST_F(VirtioNet, ShowsItsAddressAndALinkThatIsUp) {
  EXPECT_EQ(offered() & 0xff'ffff, feature(5) | feature(16));
  EXPECT_EQ(bus.read(region(VIRTIO_PCI_CAP_DEVICE_CFG), 8), 0x0001'0302'0100'0002);
}

TEST_F(VirtioNet, SendsFramesWithoutTheHeaderAndDropsImpossibleOnes) {
  ram.put(kFreeRam + 12, pattern(60));
  submit(1, {{kFreeRam, 12 + 13}});
  submit(1, {{kFreeRam, 100'000}});
  submit(1, {{kFreeRam, 20}, {kFreeRam + 20, 52}});
  net().serve(ram, network);
  EXPECT_EQ(network.sent, std::vector<Bytes>{pattern(60)});
  EXPECT_EQ(rings[1].finished(ram), 3);
}

TEST_F(VirtioNet, LeavesFramesInTheBackEndUntilTheGuestHasRoom) {
  network.waiting = {pattern(2000), pattern(60), pattern(70)};
  net().receive(ram, network);
  EXPECT_EQ(network.waiting.size(), 3);
  EXPECT_FALSE(net().can_receive());

  submit(0, {{kFreeRam, 1526, true}});
  EXPECT_TRUE(net().can_receive());
  net().receive(ram, network);
  EXPECT_EQ(rings[0].last_used(ram).len, 72) << "the first frame did not fit";
  EXPECT_EQ(ram.at(kFreeRam, 12), (Bytes{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0}));
  EXPECT_EQ(ram.at(kFreeRam + 12, 60), pattern(60));
  EXPECT_EQ(network.waiting.size(), 1);
}

TEST_F(VirtioNet, AFloodOfUnusableFramesEndsTheCall) {
  network.waiting.assign(1000, pattern(100));
  submit(0, {{kFreeRam, 20, true}});
  net().receive(ram, network);
  EXPECT_EQ(network.waiting.size(), 1000 - 256);
}

TEST_F(VirtioNet, ABufferWithNoRoomForAHeaderStopsBothQueues) {
  submit(1, {{kFreeRam, 11}});
  net().serve(ram, network);
  EXPECT_TRUE(needs_reset());
  EXPECT_FALSE(net().can_receive());
}

TEST(VirtioRng, FillsBuffersUpToALimit) {
  Driver driver{virtio::Rng{}};
  CountingEntropy entropy;
  const auto request = [&](const Buffer& buffer) {
    driver.submit(0, {buffer});
    driver.model<virtio::Rng>().serve(driver.ram, entropy);
    return driver.rings[0].last_used(driver.ram).len;
  };
  driver.start();
  EXPECT_EQ(request({Driver::kFreeRam, 3, true}), 3);
  EXPECT_EQ(driver.ram.at(Driver::kFreeRam, 4), (Bytes{1, 2, 3, 0}));
  EXPECT_EQ(request({Driver::kFreeRam, 100'000, true}), 4096);
  request({Driver::kFreeRam, 8, false});
  EXPECT_TRUE(driver.needs_reset());
}

}  // namespace
}  // namespace twinvm::devices::test
