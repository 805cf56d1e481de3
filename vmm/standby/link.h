#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "standby/surroundings.h"

namespace twinvm::standby {

/// A stream of bytes each way between two hosts, on any number of wires that come and go. Each wire
/// carries all of it, and the first copy to arrive counts. Any thread may call, but only one may
/// read and one write at a time.
class Link {
 public:
  /// A writer waits while the other side has this much to read.
  static constexpr std::uint64_t kWindow = 4 * kMiB;

  /// After `timeout` of silence the other side is given up.
  explicit Link(Duration timeout) : timeout_(timeout) {}

  /// Uses a wire until it fails, or until the link is closed.
  void serve(Wire& wire);

  /// Returns how many bytes have been written in all. Once the link is closed they go nowhere.
  std::uint64_t write(ByteView bytes);

  /// Gives fewer bytes only once the link is closed. It closes one that has been silent until
  /// `timeout`, if told to.
  std::size_t read(ByteSpan buffer, bool gives_up = false);

  /// Tells the other side that all which has been read has been dealt with.
  void acknowledge();

  /// Waits until the other side has said that of so many bytes. False if the link is closed.
  bool await_acknowledgement(std::uint64_t count);

  /// The latest time of which it is known that the other side has heard from this one since. It
  /// will not give up until `timeout` after it.
  std::optional<Instant> vouched() const;

  /// From now on nothing is heard, and nothing vouched for. Wires that are in use take the
  /// `farewell` along.
  void close(const std::string& farewell = {});

  /// Returns false if it is still open at that time.
  bool await_closing(Instant until);
  bool is_closed() const;

  /// Waits until no wire is in use, or for the timeout.
  void await_idleness();

  /// What the other side said as it closed the link, if anything.
  std::string farewell() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Starts each message. The rest is a part of the stream, or a farewell.
  struct Frame {
    std::uint64_t offset = 0;
    std::uint64_t read = 0;          ///< Of the other stream.
    std::uint64_t acknowledged = 0;  ///< The same.
    Instant sent;
    Instant echo;  ///< The latest `sent` that has come from the other side.
    std::uint64_t is_farewell = 0;
  };

  void send_frames(Wire& wire, const bool& failed);
  void take(ByteView message);
  void shut();

  const Duration timeout_;
  mutable std::mutex mutex_;
  std::condition_variable sendable_, readable_, answered_, closing_;
  bool closed_ = false;
  unsigned wires_ = 0;
  std::string own_farewell_, farewell_;

  std::deque<std::uint8_t> outbox_;  ///< What the other side has not read.
  std::uint64_t written_ = 0;
  std::uint64_t acknowledged_there_ = 0;

  std::deque<std::uint8_t> inbox_;
  std::uint64_t read_ = 0;
  std::uint64_t acknowledged_here_ = 0;

  Instant heard_ = Clock::now();
  Instant echo_;
  Instant vouched_;
};

}  // namespace twinvm::standby
