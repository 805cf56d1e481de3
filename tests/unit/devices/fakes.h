#pragma once

// Back ends that hold a device to their contracts.

#include <algorithm>
#include <deque>
#include <stdexcept>
#include <utility>

#include "devices/backends.h"

namespace twinvm::devices::test {

class FakeRam : public GuestRam {
 public:
  explicit FakeRam(std::size_t size) : bytes(size) {}

  bool contains(PhysicalAddress address, std::uint64_t size) const override {
    return fits(address.value, size, bytes.size());
  }
  ByteView view(PhysicalAddress address, std::size_t size) const override {
    check(address, size);
    return ByteView{bytes}.subspan(address.value, size);
  }
  ByteSpan edit(PhysicalAddress address, std::size_t size) override {
    check(address, size);
    return ByteSpan{bytes}.subspan(address.value, size);
  }

  Bytes at(std::uint64_t address, std::size_t size) const {
    return copy_of(view(PhysicalAddress{address}, size));
  }
  void put(std::uint64_t address, ByteView data) {
    std::ranges::copy(data, edit(PhysicalAddress{address}, data.size()).begin());
  }

  Bytes bytes;
  mutable std::size_t accesses = 0;

 private:
  void check(PhysicalAddress address, std::size_t size) const {
    ++accesses;
    if (size == 0 || !contains(address, size)) throw std::logic_error("an unchecked use of RAM");
  }
};

class FakeDisk : public Disk {
 public:
  explicit FakeDisk(std::size_t size) : bytes(size) {}

  bool read(std::uint64_t offset, ByteSpan data) override {
    if (works()) std::ranges::copy(part(offset, data.size()), data.begin());
    return !failing;
  }
  bool write(std::uint64_t offset, ByteView data) override {
    if (works()) std::ranges::copy(data, part(offset, data.size()).begin());
    return !failing;
  }
  bool flush() override {
    ++flushes;
    return works();
  }

  Bytes bytes;
  std::size_t moved = 0;
  unsigned flushes = 0;
  bool failing = false;
  bool throws_once = false;

 private:
  bool works() {
    if (std::exchange(throws_once, false)) throw std::runtime_error("interrupted");
    return !failing;
  }

  ByteSpan part(std::uint64_t offset, std::size_t size) {
    if (size > kLargestBackendTransfer || !fits(offset, size, bytes.size())) {
      throw std::logic_error("an unchecked use of the disk");
    }
    moved += size;
    return ByteSpan{bytes}.subspan(offset, size);
  }
};

struct FakeNetwork : Network {
  void send(ByteView frame) override { sent.push_back(copy_of(frame)); }
  std::optional<Bytes> receive() override {
    if (waiting.empty()) return std::nullopt;
    Bytes frame = waiting.front();
    waiting.pop_front();
    return frame;
  }

  std::vector<Bytes> sent;
  std::deque<Bytes> waiting;
};

struct CountingEntropy : Entropy {
  void fill(ByteSpan data) override {
    for (std::uint8_t& byte : data) byte = ++last;
  }

  std::uint8_t last = 0;
};

}  // namespace twinvm::devices::test
