#pragma once

#include <deque>
#include <optional>

#include "backends/nested/loan.h"
#include "backends/nested/wire.h"
#include "base/seal.h"

namespace twinvm::nested {

/// One side's descriptors for a channel. A channel that flows one way lacks one of them.
struct Endpoint {
  /// Reads and writes the same descriptor.
  static Endpoint both_ways(Fd fd, bool datagrams = false);

  Fd source;  ///< What is read here is written to the other side's sink.
  Fd sink;
  bool datagrams = false;

  /// For a command's input, on both sides: bytes count as delivered only once they have been read
  /// from the sink, a pipe, and stay in the source until then if they can.
  bool on_loan = false;

  /// For a terminal, where end-of-file is a key and not the end: sent when a read gives nothing.
  std::optional<std::uint8_t> eof_key;

  /// For a socket: takes a descriptor that came with the data which is about to be sent on.
  std::function<void(Fd)> on_descriptor;
};

/// Carries bytes or datagrams between two endpoints, with their ends and their refusals. It reads
/// only a window ahead of what the other side has delivered, so a stalled channel holds up no
/// other.
///
/// It leaves the descriptors' flags alone, since other processes may share them.
class Channel {
 public:
  static constexpr std::int64_t kWindow = 256 * kKiB;

  Channel(Wire& wire, ChannelId id, Endpoint endpoint);

  void receive(FrameType type, ByteView payload);
  void watch(Poller& poller);

  /// Tells the other side how much of a loan has been read, if that is all of it or `finally` is
  /// set. Returns when to call again.
  Instant report_reading(bool finally = false);

  /// Has the sink, a socket, pass on a descriptor with the next data that arrives.
  void enclose(Fd fd) { enclosed_ = std::move(fd); }

  /// Leaves the source unread for now.
  void hold(bool held) { held_ = held; }

  /// Whether the sink has had all that it will get.
  bool delivered() const { return !ends_.sink; }
  bool closed() const { return !ends_.sink && !ends_.source; }

  /// The errno for which data was dropped, or 0.
  int loss() const { return loss_; }

 private:
  struct Parcel {
    Bytes bytes;
    Seal seal;
    Fd enclosed;
  };

  void read(int events);
  ssize_t read_some(ByteSpan bytes);
  void write(int events);
  ssize_t write_some(ByteView bytes, const Fd& enclosed) const;
  void refuse(int error);
  void close_sink();

  Wire& wire_;
  ChannelId id_;
  Endpoint ends_;
  bool two_way_;
  bool held_ = false;
  std::int64_t credit_ = kWindow;

  std::optional<Loan> loan_;
  Instant last_written_;
  Fd enclosed_;
  std::deque<Parcel> undelivered_;
  std::size_t written_ = 0;  ///< Of the first in `undelivered_`.
  std::uint32_t owed_credit_ = 0;
  bool ending_ = false;
  int sink_error_ = 0;
  int loss_ = 0;
};

}  // namespace twinvm::nested
