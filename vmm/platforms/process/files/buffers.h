#pragma once

#include <vector>

#include <sys/socket.h>

#include "platforms/process/call.h"

namespace twinvm::process {

/// The guest's memory for one read or write, seen as one run of bytes.
class Buffers {
 public:
  /// Linux moves no more in one call.
  static constexpr std::size_t kLargest = 0x7ffff000;

  /// From the second and third arguments: a pointer and a size, or iovecs and their count.
  static Buffers single(Call& call);
  static Buffers vector(Call& call);
  /// From the msghdr that the second argument points to.
  static Buffers message(Call& call);
  static Buffers of(Call& call, const msghdr& header);

  std::size_t size() const { return size_; }

  /// A number that is as well aligned as the worst of the buffers' addresses and sizes.
  std::uint64_t alignment() const;

  /// Up to `size` bytes from `offset` on, ending at a bad page. Refuses if the first is bad.
  Bytes gather(std::size_t offset, std::size_t size) const;

  /// How many of `size` bytes `scatter` can store from `offset` on.
  std::size_t room(std::size_t offset, std::size_t size) const;
  void scatter(std::size_t offset, ByteView bytes) const;

 private:
  struct Segment {
    VirtualAddress start;
    std::uint64_t size = 0;
  };

  static Buffers listed(Call& call, VirtualAddress iovecs, std::size_t count);
  Buffers(Call& call, std::vector<Segment> segments);
  std::vector<Segment> slice(std::size_t offset, std::size_t size) const;

  Call& call_;
  std::vector<Segment> segments_;
  std::size_t size_ = 0;
};

}  // namespace twinvm::process
