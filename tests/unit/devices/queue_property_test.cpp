#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <sstream>

#include "driver.h"
#include "support/seed.h"

namespace twinvm::devices::test {
namespace {

constexpr std::uint64_t kArenaSize = 0x6000;
constexpr std::uint64_t kIndirectTable = 0x3000;
constexpr std::uint64_t kBuffers = Driver::kFreeRam;

void check(const std::function<void()>& property) {
  const rc::detail::TestParams parameters{.seed = twinvm::test::seed(), .maxSuccess = 1000};
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

std::uint32_t below(std::uint64_t limit) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::uint64_t>(0, limit));
}

/// A value near one of the limits that the queue must check.
std::uint64_t awkward() {
  constexpr std::array<std::uint64_t, 8> kLimits{0,        Ring::kSize, 256,        kIndirectTable,
                                                 kBuffers, kArenaSize,  1ULL << 16, 1ULL << 32};
  return kLimits[below(kLimits.size())] + below(33) - 16;
}

/// Sound buffers, the readable ones first.
std::vector<Buffer> any_buffers() {
  std::vector<Buffer> buffers(1 + below(4));
  const std::size_t readable = below(buffers.size() + 1);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    buffers[i] = {kBuffers + i * 0x800 + below(0x400), 1 + below(0x400), i >= readable};
  }
  return buffers;
}

/// Moves the newest request, which starts at `head`, into an indirect table.
void make_indirect(FakeRam& ram, const Ring& ring, std::uint16_t head,
                   const std::vector<Buffer>& buffers) {
  Ring table{kIndirectTable};
  table.add(ram, buffers);
  const auto size = static_cast<std::uint32_t>(buffers.size() * sizeof(vring_desc));
  store(ram.bytes, ring.descriptors + head * sizeof(vring_desc),
        vring_desc{table.descriptors, size, VRING_DESC_F_INDIRECT, 0});
}

/// Spoils a field of a descriptor or of the available ring.
void spoil(FakeRam& ram, const Ring& ring) {
  const std::uint64_t descriptor =
      (below(3) == 0 ? kIndirectTable : ring.descriptors) + below(6) * 16;
  switch (below(5)) {
    case 0: store<std::uint64_t>(ram.bytes, descriptor, awkward()); break;
    case 1: store<std::uint32_t>(ram.bytes, descriptor + 8, awkward()); break;
    case 2: store<std::uint16_t>(ram.bytes, descriptor + 12, below(8)); break;
    case 3: store<std::uint16_t>(ram.bytes, descriptor + 14, awkward()); break;
    default: store<std::uint16_t>(ram.bytes, ring.available + 2 * below(4), awkward()); break;
  }
}

TEST(VirtqueueProperty, SoundRequestsCarryTheirBytesAndChangeNoOthers) {
  check([] {
    FakeRam ram{kArenaSize};
    Ring ring;
    virtio::Queue queue;
    queue.set_layout(ring.layout());
    queue.enable(feature(VIRTIO_RING_F_INDIRECT_DESC));
    CountingEntropy entropy{};
    entropy.fill(ByteSpan{ram.bytes}.subspan(kBuffers));

    for (unsigned left = 1 + below(8); left > 0; --left) {
      const std::vector<Buffer> buffers = any_buffers();
      const std::uint16_t head = ring.add(ram, buffers);
      if (below(2) == 0) make_indirect(ram, ring, head, buffers);

      FakeRam expected = ram;
      Bytes request;
      Bytes reply;
      for (const Buffer& buffer : buffers) {
        const ByteSpan bytes = expected.edit(PhysicalAddress{buffer.address}, buffer.size);
        if (buffer.writable) entropy.fill(bytes);
        std::ranges::copy(bytes, std::back_inserter(buffer.writable ? reply : request));
      }

      const virtio::Chain* chain = queue.front(ram);
      RC_ASSERT(chain != nullptr);
      Bytes seen(chain->readable.size());
      chain->readable.read(ram, 0, seen);
      const std::size_t cut = below(reply.size() + 1);
      chain->writable.write(ram, cut, ByteView{reply}.subspan(cut));
      chain->writable.write(ram, 0, ByteView{reply}.first(cut));
      RC_ASSERT(std::ranges::equal(seen, request) && std::ranges::equal(ram.bytes, expected.bytes));
      queue.finish(ram, reply.size());
      RC_ASSERT(ring.last_used(ram).id == head && ring.last_used(ram).len == reply.size());
    }
  });
}

// The back ends throw at any access out of bounds, which fails the property.
TEST(VirtqueueProperty, SpoiltRingsEndInBoundedWorkAndAResetCuresThem) {
  unsigned broken = 0;
  unsigned survived = 0;
  check([&] {
    const std::array<PciBus::Device, 3> devices{virtio::Block{{.size = 4096}}, virtio::Net{},
                                                virtio::Rng{}};
    Driver driver{devices[below(devices.size())], kArenaSize};
    FakeDisk disk{4096};
    FakeNetwork network;
    CountingEntropy entropy;
    const auto serve = [&] {
      PciBus::Device* device = driver.bus.devices().data();
      network.waiting.assign(2, Bytes(60, 0xff));
      if (auto* block = std::get_if<virtio::Block>(device)) block->serve(driver.ram, disk);
      if (auto* rng = std::get_if<virtio::Rng>(device)) rng->serve(driver.ram, entropy);
      if (auto* net = std::get_if<virtio::Net>(device)) {
        net->serve(driver.ram, network);
        net->receive(driver.ram, network);
      }
    };
    // Every device takes the second buffer, and all but the entropy device the first.
    std::vector<Buffer> sound{{kBuffers, 16 + 512}, {kBuffers + 0x800, 513, true}};
    if (std::holds_alternative<virtio::Rng>(driver.bus.devices()[0])) sound.erase(sound.begin());

    driver.start(driver.offered());
    driver.ram.put(kBuffers,
                   bytes_of(virtio_blk_outhdr{below(2), 0, below(2) == 0 ? 0 : awkward()}));
    const unsigned queue = below(driver.rings.size());
    Ring& ring = driver.rings[queue];
    ring.add(driver.ram, below(2) == 0 ? sound : any_buffers());
    make_indirect(driver.ram, ring, ring.add(driver.ram, sound), sound);
    for (unsigned left = 1 + below(4); left > 0; --left) spoil(driver.ram, ring);
    driver.notify(queue);
    driver.ram.accesses = 0;
    serve();
    RC_ASSERT(driver.ram.accesses < 10'000U);

    ++(driver.needs_reset() ? broken : survived);
    if (driver.needs_reset()) {
      driver.submit(queue, sound);
      driver.ram.accesses = 0;
      serve();
      RC_ASSERT(driver.ram.accesses == 0U);
    }
    driver.start();
    driver.submit(queue, sound);
    serve();
    RC_ASSERT(!driver.needs_reset() && driver.rings[queue].finished(driver.ram) == 1);
  });
  EXPECT_GT(broken, 100);
  EXPECT_GT(survived, 100);
}

}  // namespace
}  // namespace twinvm::devices::test
