#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "devices/virtio/chain.h"

namespace twinvm::devices::virtio {

/// Accesses outside RAM or a request's buffers, which were blocked.
struct DmaFaults {
  std::uint64_t count = 0;
  PhysicalAddress last;

  void add(const DmaFaults& more) {
    count += more.count;
    if (more.count != 0) last = more.last;
  }
  void serialize(auto& archive) { archive(count, last); }
};

/// The device's side of a split virtqueue. Requests are served in order. At the first thing that
/// is malformed the queue is broken, and touches RAM no more.
class Queue {
 public:
  static constexpr std::uint16_t kLargestSize = 256;

  /// As the driver gave it, unchecked.
  struct Layout {
    std::uint16_t size = kLargestSize;
    PhysicalAddress descriptors;
    PhysicalAddress available;
    PhysicalAddress used;

    void serialize(auto& archive) { archive(size, descriptors, available, used); }
  };

  const Layout& layout() const { return layout_; }
  /// Ignored once the queue is enabled.
  void set_layout(const Layout& layout);
  /// `features` are those that were negotiated.
  void enable(std::uint64_t features);
  bool enabled() const { return enabled_; }

  void notify() { notified_ = true; }
  /// Whether `front` could find a request. If not, the driver notifies when it adds one.
  bool has_work() const { return enabled_ && notified_ && !broken_; }

  /// The oldest unfinished request, or null. It stays the same until `finish`.
  Chain* front(GuestRam& ram);
  /// Hands the front request back, with the number of bytes written to it.
  void finish(GuestRam& ram, std::uint32_t written);
  /// Whether the driver wants an interrupt for what was finished since the last call.
  bool take_interrupt(const GuestRam& ram);

  /// Writes where a faulty device wants to, if that is within the buffers of the request in hand.
  void write_astray(GuestRam& ram, PhysicalAddress address, ByteView data);

  /// The accesses that were blocked since the last call. Call it after each use of the queue, as
  /// they are no part of its state.
  DmaFaults take_faults() { return std::exchange(faults_, {}); }

  /// For a request that makes no sense to the device.
  void set_broken();
  bool broken() const { return broken_; }

  void serialize(auto& archive) {
    archive(layout_, front_, next_, announced_, enabled_, indirect_, event_index_, notified_,
            broken_);
  }

 private:
  bool may_reach(const GuestRam& ram, PhysicalAddress address, std::uint64_t size);
  bool layout_is_sound(const GuestRam& ram);
  std::uint16_t count_available(GuestRam& ram) const;
  std::optional<Chain> walk(const GuestRam& ram, std::uint16_t head);

  Layout layout_;
  std::optional<Chain> front_;
  std::uint16_t next_ = 0;       ///< The front request's index, in both rings.
  std::uint16_t announced_ = 0;  ///< `next_` at the last `take_interrupt`.
  bool enabled_ = false;
  bool indirect_ = false;
  bool event_index_ = false;
  bool notified_ = false;
  bool broken_ = false;
  DmaFaults faults_;
};

}  // namespace twinvm::devices::virtio
