// The bus, and virtio's transport on it.

#include <gtest/gtest.h>

#include "base/error.h"
#include "driver.h"

namespace twinvm::devices::test {
namespace {

class Pci : public testing::Test, protected Driver {
 protected:
  Pci() : Driver(virtio::Rng{}) {}

  void request(const Buffer& buffer = {kFreeRam, 8, true}) {
    submit(0, {buffer});
    model<virtio::Rng>().serve(ram, entropy);
  }

  std::uint64_t read_isr() { return bus.read(region(VIRTIO_PCI_CAP_ISR_CFG), 1); }

  /// The level of the line that the device says it has, as the PIC sees it.
  bool line() {
    const unsigned irq = configuration(PCI_INTERRUPT_LINE, 1);
    bus.signal(chips);
    chips.write(0x4d0 + irq / 8, 0xff);
    return (chips.read(irq < 8 ? 0x20 : 0xa0) >> irq % 8 & 1) != 0;
  }

  int take_vector() {
    bus.signal(chips);
    return chips.has_interrupt(0) ? chips.acknowledge(0) : 0;
  }

  CountingEntropy entropy;
  InterruptController chips;
};

TEST_F(Pci, HasAHostBridgeTheDevicesAndNothingElse) {
  const auto read = [&](std::uint32_t address) {
    bus.write(0xcf8, 4, address);
    return bus.read(0xcfc, 4);
  };
  EXPECT_EQ(read(0x8000'0008) >> 16, 0x0600);
  EXPECT_EQ(read(0x8000'0800), 0x1044'1af4);
  bus.write(0xcfb, 1, 1);
  EXPECT_EQ(bus.read(0xcf8, 4), 0x8000'0800);
  for (const std::uint32_t absent : {0x0000'0800U, 0x8000'0900U, 0x8000'1000U, 0x8001'0800U}) {
    EXPECT_EQ(read(absent), 0xffff'ffff);
  }
  configure(PCI_VENDOR_ID, 2, 0);
  EXPECT_EQ(configuration(PCI_VENDOR_ID, 2), 0x1af4);
}

TEST_F(Pci, AFullBusHasDistinctBarsAndRefusesMore) {
  for (unsigned slot = 2; slot < kPciSlots; ++slot) {
    bus.plug(virtio::Block{{.size = slot * 512}});
    bus.write(0xcf8, 4, 0x8000'0000 | slot << 11 | PCI_BASE_ADDRESS_0);
    const PhysicalAddress bar{bus.read(0xcfc, 4)};
    EXPECT_TRUE(kPciWindow.contains(bar));
    EXPECT_EQ(bus.read(bar + 0x800, 8), slot) << "the disk's size";
  }
  EXPECT_THROW(bus.plug(virtio::Rng{}), Error);
}

TEST_F(Pci, ABarCanBeSizedMovedAndTurnedOff) {
  const PhysicalAddress before = region(VIRTIO_PCI_CAP_COMMON_CFG);
  for (const unsigned bar : {PCI_BASE_ADDRESS_0, PCI_BASE_ADDRESS_1}) configure(bar, 4, ~0U);
  EXPECT_EQ(configuration(PCI_BASE_ADDRESS_0, 4), 0xffff'e000);
  EXPECT_EQ(configuration(PCI_BASE_ADDRESS_1, 4), 0);
  configure(PCI_BASE_ADDRESS_0, 4, 0xe100'0000);
  EXPECT_EQ(common(VIRTIO_PCI_COMMON_NUMQ, 2), 1);
  EXPECT_EQ(bus.read(before, 4), 0xffff'ffff);
  configure(PCI_COMMAND, 2, 0);
  EXPECT_EQ(common(VIRTIO_PCI_COMMON_NUMQ, 2), 0xffff);
}

TEST_F(Pci, RefusesLegacyDriversAndFeaturesThatItDidNotOffer) {
  EXPECT_FALSE(start(0));
  EXPECT_FALSE(start(kModern | feature(VIRTIO_F_RING_PACKED)));
  EXPECT_TRUE(start(offered()));
}

TEST_F(Pci, AbsentQueuesAndVectorsReadAsSuch) {
  set_common(VIRTIO_PCI_COMMON_MSIX, 2, 2);
  EXPECT_EQ(common(VIRTIO_PCI_COMMON_MSIX, 2), VIRTIO_MSI_NO_VECTOR);
  EXPECT_EQ(common(VIRTIO_PCI_COMMON_Q_SIZE, 2), 256);
  set_common(VIRTIO_PCI_COMMON_Q_SELECT, 2, 1);
  EXPECT_EQ(common(VIRTIO_PCI_COMMON_Q_SIZE, 2), 0);
}

TEST_F(Pci, TheBarIsReachableThroughConfigurationSpace) {
  const unsigned window = capabilities.at(VIRTIO_PCI_CAP_PCI_CFG);
  configure(window + VIRTIO_PCI_CAP_OFFSET, 4, VIRTIO_PCI_COMMON_STATUS);
  configure(window + VIRTIO_PCI_CAP_LENGTH, 4, 1);
  configure(window + sizeof(virtio_pci_cap), 4, VIRTIO_CONFIG_S_ACKNOWLEDGE);
  EXPECT_EQ(status(), VIRTIO_CONFIG_S_ACKNOWLEDGE);
  EXPECT_EQ(configuration(window + sizeof(virtio_pci_cap), 4), VIRTIO_CONFIG_S_ACKNOWLEDGE);
}

TEST_F(Pci, NoRamIsTouchedWithoutBusMastering) {
  start();
  configure(PCI_COMMAND, 2, PCI_COMMAND_MEMORY);
  request();
  EXPECT_EQ(rings[0].finished(ram), 0);
}

TEST_F(Pci, TheLineStaysUpUntilTheIsrIsReadThoughOthersShareIt) {
  for (unsigned more = 0; more < kPciIrqs.size(); ++more) bus.plug(virtio::Rng{});
  start();
  request();
  EXPECT_TRUE(line());
  configure(PCI_COMMAND + 1, 1, PCI_COMMAND_INTX_DISABLE >> 8);
  EXPECT_FALSE(line());
  configure(PCI_COMMAND + 1, 1, 0);
  EXPECT_TRUE(line());
  EXPECT_EQ(read_isr(), 1);
  EXPECT_FALSE(line());
}

TEST_F(Pci, MsixReplacesTheLineAndWaitsWhileMasked) {
  start();
  const PhysicalAddress control = use_msix() + PCI_MSIX_ENTRY_SIZE + PCI_MSIX_ENTRY_VECTOR_CTRL;
  const PhysicalAddress pending{configuration(PCI_BASE_ADDRESS_0, 4) +
                                configuration(msix + PCI_MSIX_PBA, 4)};
  bus.write(control, 4, 1);
  request();
  EXPECT_EQ(take_vector(), 0);
  configure(msix + PCI_MSIX_FLAGS, 2, PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL);
  bus.write(control, 4, 0);
  EXPECT_EQ(take_vector(), 0);
  EXPECT_EQ(bus.read(pending, 8), 0b10);
  configure(msix + PCI_MSIX_FLAGS, 2, PCI_MSIX_FLAGS_ENABLE);
  EXPECT_EQ(take_vector(), 0x41);
  EXPECT_EQ(bus.read(pending, 8), 0);
  EXPECT_FALSE(line());
}

TEST_F(Pci, AMalformedRequestStopsTheDeviceUntilItIsReset) {
  start();
  use_msix();
  request({ram.bytes.size(), 1, true});
  EXPECT_EQ(take_vector(), 0x40);
  EXPECT_EQ(read_isr(), VIRTIO_PCI_ISR_CONFIG);
  set_common(VIRTIO_PCI_COMMON_STATUS, 1, status() & ~VIRTIO_CONFIG_S_NEEDS_RESET);
  request();
  EXPECT_TRUE(needs_reset());
  EXPECT_EQ(rings[0].finished(ram), 0);

  start();
  request();
  EXPECT_FALSE(needs_reset());
  EXPECT_EQ(rings[0].finished(ram), 1);
}

}  // namespace
}  // namespace twinvm::devices::test
