#include "platforms/pc/backends.h"

#include <cerrno>

#include "base/seal.h"
#include "devices/virtio/net.h"

namespace twinvm::pc {

static_assert(devices::kLargestBackendTransfer <= kLargestTransfer);

bool ReplicaRam::contains(PhysicalAddress address, std::uint64_t size) const {
  return memory_.contains(address, size);
}

ByteView ReplicaRam::view(PhysicalAddress address, std::size_t size) const {
  return memory_.view(address, size);
}

ByteSpan ReplicaRam::edit(PhysicalAddress address, std::size_t size) {
  return memory_.edit(address, size);
}

bool WorldDisk::read(std::uint64_t offset, ByteSpan data) {
  while (!data.empty()) {
    const Reply reply =
        world_.call({.op = Op::read_at,
                     .handle = handle_,
                     .args = {std::ssize(data), static_cast<std::int64_t>(offset)}});
    if (reply.result <= 0) return false;
    copy_bytes(reply.data, data);
    data = data.subspan(reply.data.size());
    offset += reply.data.size();
  }
  return true;
}

bool WorldDisk::write(std::uint64_t offset, ByteView data) {
  while (!data.empty()) {
    const Reply reply = world_.call({.op = Op::write_at,
                                     .handle = handle_,
                                     .args = {static_cast<std::int64_t>(offset)},
                                     .data = copy_of(data)});
    if (reply.result <= 0) return false;
    data = data.subspan(reply.result);
    offset += reply.result;
  }
  return true;
}

bool WorldDisk::flush() {
  constexpr std::int64_t kDataOnly = 1;
  return world_.call({.op = Op::sync, .handle = handle_, .args = {kDataOnly}}).result == 0;
}

bool MadeDisk::read(std::uint64_t offset, ByteSpan data) {
  if (!fits(offset, data.size(), disk_.contents.size())) return false;
  copy_bytes(ByteView{disk_.contents}.subspan(offset, data.size()), data);
  // All replicas read this one copy, so no comparison would show a flip in it.
  if (checksum(disk_.contents) != disk_.sum) throw LostCopy{"disk"};
  return true;
}

void WorldNetwork::send(ByteView frame) {
  world_.call({.op = Op::write, .handle = handle_, .data = copy_of(frame)});
}

std::optional<Bytes> WorldNetwork::receive() {
  Reply reply = world_.call(
      {.op = Op::read, .handle = handle_, .args = {devices::virtio::Net::kLargestFrame}});
  if (reply.result > 0) return std::move(reply.data);
  unplugged_ = reply.result != -EAGAIN;
  return std::nullopt;
}

void WorldEntropy::fill(ByteSpan data) {
  copy_bytes(world_.call({.op = Op::random, .args = {std::ssize(data)}}).data, data);
}

}  // namespace twinvm::pc
