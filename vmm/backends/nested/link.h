#pragma once

#include <functional>
#include <map>

#include "backends/nested/channel.h"

namespace twinvm::nested {

/// Messages and any number of channels over one stream. Both sides open a channel by the same id.
/// The process must ignore SIGPIPE.
class Link {
 public:
  Link(Fd stream, std::function<void(const Message&)> on_message);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  void send(const Message& message) { wire_.send(FrameType::kMessage, 0, encode(message)); }

  /// The other side must have opened it before any data arrives, so announce it first.
  void open(ChannelId id, Endpoint endpoint);

  /// Forgets the channels from `first` on that have closed, and counts the others.
  std::size_t prune(ChannelId first);

  void watch(Poller& poller);

  /// The same as for each channel.
  Instant report_reading(bool finally = false);

  std::map<ChannelId, Channel>& channels() { return channels_; }
  void flush() { wire_.flush(); }
  bool broken() const { return wire_.broken(); }

 private:
  void receive(FrameType type, ChannelId id, ByteView payload);

  std::function<void(const Message&)> on_message_;
  Wire wire_;
  std::map<ChannelId, Channel> channels_;
};

/// Connections to listeners, and descriptors sent over sockets, take their ids from here on, above
/// every descriptor's number.
constexpr ChannelId kFirstConnection = 1U << 31;

}  // namespace twinvm::nested
