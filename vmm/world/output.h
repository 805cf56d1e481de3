#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "world/channel.h"
#include "world/custody.h"
#include "world/doorbell.h"

namespace twinvm::world {

/// Writes that the guest believes made. First they are promised, then confirmed, and then those
/// that a slow peer has not taken yet form the backlog, which a thread feeds to it.
///
/// Order is kept for each inode, so that `2>&1` interleaves as it should. Call with the mutex held.
class Output {
 public:
  /// Bounds the promised bytes and the backlog together, give or take one write.
  static constexpr std::size_t kCapacity = 8 * kMiB;

  struct Loss {
    ChannelPtr channel;  ///< Holds the errno, and whether the guest was told.
    std::string name;
  };

  /// Rings `progress` whenever the backlog shrinks. If the backlog is damaged, no more of it
  /// leaves, and `on_ruin` is called without the mutex.
  Output(std::mutex& mutex, Doorbell& progress, Custody& custody, std::function<void()> on_ruin)
      : mutex_(mutex), progress_(progress), custody_(custody), on_ruin_(std::move(on_ruin)) {}
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  bool has_room() const { return load_ < kCapacity; }

  /// Whether the host has yet to see some write to this file.
  bool owes(const File& file) const { return owed_.contains(file.identity()); }

  /// The bytes that wait for a peer.
  std::size_t backlog() const { return backlog_size_; }

  /// Each promise is later either withdrawn or kept.
  void promise(const Channel& channel, std::size_t size);
  void withdraw(const Channel& channel, std::size_t size);
  void keep(const ChannelPtr& channel, const Request& request);

  /// Makes a write that was not promised, behind any backlog, and returns its result.
  std::int64_t write(const ChannelPtr& channel, const Request& request);

  const std::vector<Loss>& losses() const { return losses_; }

  /// Visits the backlog in the order in which it will leave.
  void for_each_unsent(const std::function<void(const Channel&, ByteView)>& visit) const;

 private:
  struct Piece {
    ChannelPtr channel;
    Kept kept;
    std::size_t sent = 0;
  };

  void write_to_storage(const ChannelPtr& channel, const Request& request);
  void enqueue(const ChannelPtr& channel, ByteView bytes);
  bool send(Piece& piece);
  void feed(const std::stop_token& stop);
  void lose(const ChannelPtr& channel, std::int64_t result);

  std::mutex& mutex_;
  Doorbell& progress_;
  Custody& custody_;
  std::function<void()> on_ruin_;
  std::size_t load_ = 0;
  std::map<Identity, std::size_t> owed_;  ///< Counts writes.
  std::map<Identity, std::deque<Piece>> backlogs_;
  std::size_t backlog_size_ = 0;
  std::vector<Loss> losses_;
  Doorbell work_;
  std::jthread feeder_;  ///< Started with the first backlog.
};

}  // namespace twinvm::world
