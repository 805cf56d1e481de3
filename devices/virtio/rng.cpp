#include "devices/virtio/rng.h"

#include <algorithm>

#include "devices/virtio/abi.h"

namespace twinvm::devices::virtio {
namespace {

constexpr std::uint32_t kOtherClass = 0xff'00'00;
/// A device may fill less than it is given.
constexpr std::uint64_t kLargestReply = 4 * kKiB;

}  // namespace

Rng::Rng() : transport_({.type = VIRTIO_ID_RNG, .class_code = kOtherClass, .queues = 1}) {}

void Rng::serve(GuestRam& ram, Entropy& entropy) {
  transport_.serve(0, ram, [&](Queue& queue, const Chain& chain) -> std::size_t {
    if (chain.readable.size() != 0 || chain.writable.size() == 0) {
      queue.set_broken();
      return 0;
    }
    Bytes data(std::min(chain.writable.size(), kLargestReply));
    entropy.fill(data);
    chain.writable.write(ram, 0, data);
    queue.finish(ram, data.size());
    return data.size();
  });
}

}  // namespace twinvm::devices::virtio
