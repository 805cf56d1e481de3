#include <gtest/gtest.h>

#include "driver.h"

namespace twinvm::devices::test {
namespace {

constexpr std::uint16_t kNext = VRING_DESC_F_NEXT;
constexpr std::uint16_t kWrite = VRING_DESC_F_WRITE;
constexpr std::uint16_t kIndirect = VRING_DESC_F_INDIRECT;
constexpr std::uint64_t kRamSize = 0x1'0000;
constexpr std::uint64_t kTable = 0x1000;
constexpr std::uint64_t kData = 0x2000;

struct Rig {
  explicit Rig(std::uint64_t features = feature(VIRTIO_RING_F_INDIRECT_DESC),
               const virtio::Queue::Layout& layout = Ring{}.layout()) {
    queue.set_layout(layout);
    queue.enable(features);
  }

  const virtio::Chain* offer(const std::vector<vring_desc>& direct,
                             const std::vector<vring_desc>& indirect = {}) {
    for (std::size_t i = 0; i < direct.size(); ++i) store(ram.bytes, i * 16, direct[i]);
    for (std::size_t i = 0; i < indirect.size(); ++i)
      store(ram.bytes, kTable + i * 16, indirect[i]);
    ring.publish(ram, 0);
    return queue.front(ram);
  }

  /// Serves one request, and returns whether the driver would be interrupted.
  bool turn() {
    ring.add(ram, {{kData, 1}});
    queue.front(ram);
    queue.finish(ram, 0);
    return queue.take_interrupt(ram);
  }

  FakeRam ram{kRamSize};
  Ring ring;
  virtio::Queue queue;
};

TEST(Virtqueue, DirectDescriptorsMayLeadToATableWhoseWriteFlagIsIgnored) {
  Rig rig;
  const virtio::Chain* chain =
      rig.offer({{kData, 3, kNext, 1}, {kTable, 48, kIndirect | kWrite, 0}},
                {{kData, 4, kNext, 2}, {kRamSize - 5, 5, kWrite, 0}, {kData, 0, kNext, 1}});
  ASSERT_NE(chain, nullptr);
  EXPECT_EQ(chain->readable.size(), 7);
  EXPECT_EQ(chain->writable.size(), 5);
}

TEST(Virtqueue, EachMalformedChainBreaksIt) {
  const auto breaks = [](const std::vector<vring_desc>& direct,
                         const std::vector<vring_desc>& indirect = {{kData, 1, 0, 0}}) {
    Rig rig;
    return rig.offer(direct, indirect) == nullptr && rig.queue.broken();
  };
  EXPECT_FALSE(breaks({{kTable, 16, kIndirect, 0}}));
  EXPECT_TRUE(breaks({{kData, 1, kNext, 0}})) << "a loop";
  EXPECT_TRUE(breaks({{kData, 1, kNext, Ring::kSize}})) << "past the table";
  EXPECT_TRUE(breaks({{kRamSize - 1, 2, 0, 0}})) << "past RAM";
  EXPECT_TRUE(breaks({{~0ULL, 2, 0, 0}})) << "wraps";
  EXPECT_TRUE(breaks({{kData, 1, kWrite | kNext, 1}, {kData, 1, 0, 0}})) << "readable too late";
  EXPECT_TRUE(breaks({{kTable, 0, kIndirect, 0}})) << "an empty table";
  EXPECT_TRUE(breaks({{kTable, 17, kIndirect, 0}})) << "a ragged table";
  EXPECT_TRUE(breaks({{kRamSize - 16, 32, kIndirect, 0}})) << "a table past RAM";
  EXPECT_TRUE(breaks({{kTable, 16, kIndirect | kNext, 1}})) << "more after a table";
  EXPECT_TRUE(breaks({{kTable, 16, kIndirect, 0}}, {{kData, 16, kIndirect, 0}})) << "nested";
  EXPECT_TRUE(breaks({{kTable, 0x8000, kIndirect, 0}}, {{kData, 1, kNext, 0}}))
      << "loop in a table";
  EXPECT_EQ(Rig{0}.offer({{kTable, 16, kIndirect, 0}}), nullptr) << "not negotiated";
}

TEST(Virtqueue, EachMalformedLayoutBreaksIt) {
  std::vector<virtio::Queue::Layout> layouts(7, Ring{}.layout());
  layouts[0].size = 0;
  layouts[1].size = 24;
  layouts[2].size = 512;
  layouts[3].descriptors += 8;
  layouts[4].available += 1;
  layouts[5].used = PhysicalAddress{kRamSize - 4 - 8 * Ring::kSize};
  layouts[6].descriptors = PhysicalAddress{~0ULL << 4};
  for (const auto& layout : layouts) {
    Rig rig{0, layout};
    EXPECT_EQ(rig.queue.front(rig.ram), nullptr);
    EXPECT_TRUE(rig.queue.broken());
    EXPECT_EQ(rig.ram.accesses, 0);
  }
}

TEST(Virtqueue, AnIndexTooFarAheadBreaksIt) {
  Rig rig;
  rig.ring.published = Ring::kSize;
  EXPECT_EQ(rig.offer({{kData, 1, 0, 0}}), nullptr);
}

TEST(Virtqueue, TheGuestCannotChangeARequestOrTheLayoutAfterTheyAreChecked) {
  Rig rig;
  rig.offer({{kData, 1, 0, 0}});
  rig.queue.set_layout({.used = PhysicalAddress{kRamSize}});
  EXPECT_EQ(rig.offer({{kRamSize, 99, 0, 0}})->readable.size(), 1);
  rig.queue.finish(rig.ram, 0);
  EXPECT_EQ(rig.ring.finished(rig.ram), 1);
}

TEST(Virtqueue, AFlagSuppressesInterrupts) {
  Rig rig;
  EXPECT_TRUE(rig.turn());
  EXPECT_FALSE(rig.queue.take_interrupt(rig.ram));
  rig.ram.bytes[rig.ring.available] = VRING_AVAIL_F_NO_INTERRUPT;
  EXPECT_FALSE(rig.turn());
}

TEST(Virtqueue, EventIndicesWorkBothWaysAcrossTheWrap) {
  Rig rig{feature(VIRTIO_RING_F_EVENT_IDX)};
  for (unsigned turn = 0; turn < 70'000; ++turn) {
    store<std::uint16_t>(rig.ram.bytes, rig.ring.used_event(), round_up(turn, 7));
    ASSERT_EQ(rig.turn(), turn % 7 == 0);
    ASSERT_EQ(rig.queue.front(rig.ram), nullptr);
    ASSERT_EQ(load<std::uint16_t>(rig.ram.bytes, rig.ring.available_event()), rig.ring.published);
  }
}

}  // namespace
}  // namespace twinvm::devices::test
