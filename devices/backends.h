#pragma once

// What devices need from outside. The platform passes these to each call, and no device keeps one.
// Their functions may throw: the exception passes through the device.

#include <optional>

#include "base/address.h"

namespace twinvm::devices {

/// The most data in one call to a back end.
constexpr std::size_t kLargestBackendTransfer = 1 * kMiB;

class GuestRam {
 public:
  virtual ~GuestRam() = default;

  /// Whether the range is all RAM, in one piece. The guest chose both arguments.
  virtual bool contains(PhysicalAddress address, std::uint64_t size) const = 0;

  // These are called only for ranges that `contains` accepts, and never for empty ones.
  virtual ByteView view(PhysicalAddress address, std::size_t size) const = 0;
  virtual ByteSpan edit(PhysicalAddress address, std::size_t size) = 0;
};

/// Each function returns whether all of it succeeded.
class Disk {
 public:
  virtual ~Disk() = default;

  virtual bool read(std::uint64_t offset, ByteSpan data) = 0;
  virtual bool write(std::uint64_t offset, ByteView data) = 0;
  virtual bool flush() = 0;
};

/// Carries Ethernet frames.
class Network {
 public:
  virtual ~Network() = default;

  /// Drops a frame that cannot be sent now, as a wire would.
  virtual void send(ByteView frame) = 0;
  /// The next frame, if one waits.
  virtual std::optional<Bytes> receive() = 0;
};

/// Answers requests of the FUSE protocol.
class FileServer {
 public:
  virtual ~FileServer() = default;

  /// At most `room` bytes. Some requests have no reply.
  virtual Bytes answer(ByteView request, std::size_t room) = 0;
};

class Entropy {
 public:
  virtual ~Entropy() = default;

  virtual void fill(ByteSpan data) = 0;
};

}  // namespace twinvm::devices
