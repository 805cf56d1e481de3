#pragma once

#include <array>

#include "devices/virtio/transport.h"

namespace twinvm::devices::virtio {

using MacAddress = std::array<std::uint8_t, 6>;

/// A network card whose link is always up, with no offloads and no filter.
class Net {
 public:
  /// The largest MTU, after an Ethernet header with a VLAN tag. Longer frames are dropped.
  static constexpr std::size_t kLargestFrame = 65535 + 18;

  explicit Net(const MacAddress& mac = {});

  Transport& transport() { return transport_; }

  bool has_work() const { return transport_.has_work(kTransmitQueue); }
  /// Sends at most 256 frames or 3 MiB. If it `has_work` afterwards, call it again soon.
  void serve(GuestRam& ram, Network& network);

  /// Whether the guest may have room for a frame. Watch the back end only while it does.
  bool can_receive() const { return transport_.has_work(kReceiveQueue); }
  /// Takes frames while the guest has room, within the same bounds. It loses none for want of room.
  void receive(GuestRam& ram, Network& network);

  void serialize(auto& archive) { archive(transport_); }

 private:
  static constexpr unsigned kReceiveQueue = 0;
  static constexpr unsigned kTransmitQueue = 1;

  Transport transport_;
};

}  // namespace twinvm::devices::virtio
