#pragma once

#include <cstdint>
#include <functional>

#include "backends/nested/protocol.h"
#include "base/checksum.h"
#include "base/fd.h"
#include "base/poller.h"

namespace twinvm::nested {

enum class FrameType : std::uint32_t {
  kMessage,  ///< An encoded Message, which belongs to no channel.
  kData,
  kEnd,      ///< No more data will come.
  kCredit,   ///< This many more bytes were delivered.
  kRefusal,  ///< No more data can be delivered.
};

/// Frames over one byte stream. It never blocks: channels bound what it has to hold. A frame
/// that was damaged on its way makes the receiving side throw a LostCopy.
class Wire {
 public:
  using Receiver = std::function<void(FrameType, ChannelId, ByteView)>;

  Wire(Fd stream, Receiver receiver);

  void send(FrameType type, ChannelId channel, ByteView payload = {});
  void watch(Poller& poller);

  /// Waits until all that was sent has left, and receives nothing more.
  void flush();

  /// Whether the other side has gone.
  bool broken() const { return broken_; }

 private:
  struct Header {
    FrameType type;
    ChannelId channel;
    std::uint32_t size;
    std::uint32_t size_again;  ///< A wrong size would have the receiver wait for ever.
    Checksum sum;
  };

  static Checksum sum_of(FrameType type, ChannelId channel, ByteView payload);
  void write();
  void read();

  Fd stream_;
  Receiver receiver_;
  Bytes outgoing_;
  Bytes incoming_;
  bool broken_ = false;
};

}  // namespace twinvm::nested
