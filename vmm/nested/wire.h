#pragma once

#include <cstdint>
#include <functional>

#include "base/fd.h"
#include "base/poller.h"
#include "nested/protocol.h"

namespace twinvm::nested {

enum class FrameType : std::uint32_t {
  kMessage,  ///< An encoded Message, which belongs to no channel.
  kData,
  kEnd,      ///< No more data will come.
  kCredit,   ///< This many more bytes were delivered.
  kRefusal,  ///< No more data can be delivered.
};

/// Frames over one byte stream. It never blocks: channels bound what it has to hold.
class Wire {
 public:
  using Receiver = std::function<void(FrameType, ChannelId, ByteView)>;

  Wire(Fd stream, Receiver receiver);

  void send(FrameType type, ChannelId channel, ByteView payload = {});
  void watch(Poller& poller);

  /// Whether the other side has gone.
  bool broken() const { return broken_; }

 private:
  struct Header {
    FrameType type;
    ChannelId channel;
    std::uint32_t size;
  };

  void write();
  void read();

  Fd stream_;
  Receiver receiver_;
  Bytes outgoing_;
  Bytes incoming_;
  bool broken_ = false;
};

}  // namespace twinvm::nested
