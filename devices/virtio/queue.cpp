#include "devices/virtio/queue.h"

#include <atomic>
#include <bit>
#include <limits>
#include <utility>

#include "devices/virtio/abi.h"

namespace twinvm::devices::virtio {
namespace {

// Both rings are flags, an index, the entries, and the other side's event index.
constexpr std::size_t kIndexOffset = 2;
constexpr std::size_t kEntriesOffset = 4;
constexpr std::size_t kEventSize = 2;

constexpr std::size_t available_entry(std::size_t slot) {
  return kEntriesOffset + slot * sizeof(std::uint16_t);
}

constexpr std::size_t used_entry(std::size_t slot) {
  return kEntriesOffset + slot * sizeof(vring_used_elem);
}

template <Plain T>
T get(const GuestRam& ram, PhysicalAddress address) {
  return load<T>(ram.view(address, sizeof(T)));
}

template <Plain T>
void put(GuestRam& ram, PhysicalAddress address, const T& value) {
  store(ram.edit(address, sizeof(T)), 0, value);
}

/// The driver may be running on another processor.
void order_accesses() { std::atomic_thread_fence(std::memory_order_seq_cst); }

bool has(const vring_desc& descriptor, unsigned flag) { return (descriptor.flags & flag) != 0; }

/// Returns whether the descriptor can belong to the chain.
bool extend(Chain& chain, const vring_desc& descriptor) {
  const bool writable = has(descriptor, VRING_DESC_F_WRITE);
  if (descriptor.len == 0) return true;
  if (!writable && chain.writable.size() != 0) return false;
  (writable ? chain.writable : chain.readable)
      .append(PhysicalAddress{descriptor.addr}, descriptor.len);
  return chain.readable.size() + chain.writable.size() <= std::numeric_limits<std::uint32_t>::max();
}

}  // namespace

void Queue::set_layout(const Layout& layout) {
  if (!enabled_) layout_ = layout;
}

void Queue::enable(std::uint64_t features) {
  if (std::exchange(enabled_, true)) return;
  indirect_ = (features & feature(VIRTIO_RING_F_INDIRECT_DESC)) != 0;
  event_index_ = (features & feature(VIRTIO_RING_F_EVENT_IDX)) != 0;
}

Chain* Queue::front(GuestRam& ram) {
  if (!enabled_ || broken_) return nullptr;
  if (front_) return &*front_;
  if (layout_is_sound(ram)) {
    const std::uint16_t waiting = count_available(ram);
    if (waiting == 0) {
      notified_ = false;
      return nullptr;
    }
    if (waiting <= layout_.size) {
      const PhysicalAddress entry = layout_.available + available_entry(next_ % layout_.size);
      front_ = walk(ram, get<std::uint16_t>(ram, entry));
    }
  }
  broken_ = !front_;
  return front_ ? &*front_ : nullptr;
}

void Queue::finish(GuestRam& ram, std::uint32_t written) {
  if (!front_) return;
  put(ram, layout_.used + used_entry(next_ % layout_.size), vring_used_elem{front_->head, written});
  order_accesses();
  put(ram, layout_.used + kIndexOffset, ++next_);
  front_.reset();
}

bool Queue::take_interrupt(const GuestRam& ram) {
  const std::uint16_t before = std::exchange(announced_, next_);
  if (before == next_) return false;
  if (broken_) return true;
  order_accesses();
  if (!event_index_) {
    return (get<std::uint16_t>(ram, layout_.available) & VRING_AVAIL_F_NO_INTERRUPT) == 0;
  }
  const auto event = get<std::uint16_t>(ram, layout_.available + available_entry(layout_.size));
  return vring_need_event(event, next_, before) != 0;
}

void Queue::set_broken() {
  broken_ = true;
  front_.reset();
}

void Queue::write_astray(GuestRam& ram, PhysicalAddress address, ByteView data) {
  if (!front_ || !front_->writable.covers(address, data.size())) return faults_.add({1, address});
  copy_bytes(data, ram.edit(address, data.size()));
}

bool Queue::may_reach(const GuestRam& ram, PhysicalAddress address, std::uint64_t size) {
  if (size == 0 || ram.contains(address, size)) return true;
  faults_.add({1, address});
  return false;
}

bool Queue::layout_is_sound(const GuestRam& ram) {
  const auto sound = [&](PhysicalAddress address, std::size_t size, std::size_t alignment) {
    return address.value % alignment == 0 && may_reach(ram, address, size);
  };
  const std::uint16_t size = layout_.size;
  return std::has_single_bit(size) && size <= kLargestSize &&
         sound(layout_.descriptors, size * sizeof(vring_desc), VRING_DESC_ALIGN_SIZE) &&
         sound(layout_.available, available_entry(size) + kEventSize, VRING_AVAIL_ALIGN_SIZE) &&
         sound(layout_.used, used_entry(size) + kEventSize, VRING_USED_ALIGN_SIZE);
}

std::uint16_t Queue::count_available(GuestRam& ram) const {
  const auto count = [&] {
    const auto index = get<std::uint16_t>(ram, layout_.available + kIndexOffset);
    order_accesses();
    return static_cast<std::uint16_t>(index - next_);
  };
  const std::uint16_t waiting = count();
  if (waiting != 0 || !event_index_) return waiting;
  // Ask for a notification, then look again: the driver may have added one before it saw this.
  put(ram, layout_.used + used_entry(layout_.size), next_);
  order_accesses();
  return count();
}

std::optional<Chain> Queue::walk(const GuestRam& ram, std::uint16_t head) {
  Chain chain{.head = head};
  PhysicalAddress table = layout_.descriptors;
  std::size_t entries = layout_.size;
  std::size_t steps_left = entries;  // A longer chain has a loop.
  bool may_branch = indirect_;

  for (std::size_t index = head; index < entries && steps_left-- > 0;) {
    const auto descriptor = get<vring_desc>(ram, table + index * sizeof(vring_desc));
    if (has(descriptor, VRING_DESC_F_INDIRECT)) {
      table = PhysicalAddress{descriptor.addr};
      if (!std::exchange(may_branch, false) || has(descriptor, VRING_DESC_F_NEXT) ||
          descriptor.len % sizeof(vring_desc) != 0 || !may_reach(ram, table, descriptor.len)) {
        break;
      }
      entries = descriptor.len / sizeof(vring_desc);
      steps_left = std::min<std::size_t>(entries, kLargestSize);
      index = 0;
      continue;
    }
    if (!may_reach(ram, PhysicalAddress{descriptor.addr}, descriptor.len)) break;
    if (!extend(chain, descriptor)) break;
    if (!has(descriptor, VRING_DESC_F_NEXT)) return chain;
    index = descriptor.next;
  }
  return std::nullopt;
}

}  // namespace twinvm::devices::virtio
