#include "devices/virtio/net.h"

#include <linux/if_ether.h>

#include "devices/virtio/abi.h"

namespace twinvm::devices::virtio {
namespace {

// <linux/virtio_net.h> has these, but is not valid C++.
constexpr unsigned kMacFeature = 5;
constexpr unsigned kStatusFeature = 16;

struct Configuration {
  MacAddress mac;
  std::uint16_t link_up = 1;
};

/// Comes before every frame.
struct Header {
  std::array<std::uint8_t, 10> offloads{};
  std::uint16_t buffers = 1;
};

constexpr std::uint32_t kEthernetClass = 0x02'00'00;

}  // namespace

Net::Net(const MacAddress& mac)
    : transport_({.type = VIRTIO_ID_NET,
                  .class_code = kEthernetClass,
                  .features = feature(kMacFeature) | feature(kStatusFeature),
                  .queues = 2,
                  .configuration = copy_of(bytes_of(Configuration{mac}))}) {}

void Net::serve(GuestRam& ram, Network& network) {
  transport_.serve(kTransmitQueue, ram, [&](Queue& queue, const Chain& chain) -> std::size_t {
    if (chain.readable.size() < sizeof(Header)) {
      queue.set_broken();
      return 0;
    }
    const std::uint64_t size = chain.readable.size() - sizeof(Header);
    Bytes frame(size >= ETH_HLEN && size <= kLargestFrame ? size : 0);
    chain.readable.read(ram, sizeof(Header), frame);
    if (!frame.empty()) network.send(frame);
    queue.finish(ram, 0);
    return frame.size();
  });
}

void Net::receive(GuestRam& ram, Network& network) {
  const auto step = [&](Queue& queue, const Chain& chain) -> std::optional<std::size_t> {
    if (chain.writable.size() < sizeof(Header)) {
      queue.set_broken();
      return std::nullopt;
    }
    const std::optional<Bytes> frame = network.receive();
    if (!frame) return std::nullopt;
    if (fits(sizeof(Header), frame->size(), chain.writable.size())) {
      chain.writable.write(ram, 0, bytes_of(Header{}));
      chain.writable.write(ram, sizeof(Header), *frame);
      queue.finish(ram, sizeof(Header) + frame->size());
    }
    return frame->size();
  };
  transport_.serve(kReceiveQueue, ram, step);
}

}  // namespace twinvm::devices::virtio
