#include "world/output.h"

#include <sched.h>

namespace twinvm::world {
namespace {

/// What a queued write costs beyond its bytes.
constexpr std::size_t kOverhead = 128;

/// A new thread is pinned like the replica's thread that started it, and would slow that down.
void run_anywhere() {
  cpu_set_t allowed;
  if (::sched_getaffinity(::getpid(), sizeof allowed, &allowed) == 0) {
    ::sched_setaffinity(0, sizeof allowed, &allowed);
  }
}

}  // namespace

Output::~Output() {
  feeder_.request_stop();
  work_.ring();
}

void Output::promise(const Channel& channel, std::size_t size) {
  load_ += size + kOverhead;
  ++owed_[channel.file->identity()];
}

void Output::withdraw(const Channel& channel, std::size_t size) {
  load_ -= size + kOverhead;
  const Identity identity = channel.file->identity();
  if (--owed_.at(identity) == 0) owed_.erase(identity);
}

void Output::keep(const ChannelPtr& channel, const Request& request) {
  withdraw(*channel, request.data.size());
  if (channel->failure != 0) return;
  channel->sent += request.data.size();
  if (!channel->stream) return write_to_storage(channel, request);

  std::int64_t sent = 0;
  if (!backlogs_.contains(channel->file->identity())) sent = channel->write(request);
  if (sent == -EAGAIN) sent = 0;
  if (sent < 0) return lose(channel, sent);
  const ByteView rest = ByteView{request.data}.subspan(sent);
  if (!rest.empty()) enqueue(channel, rest);
}

std::int64_t Output::write(const ChannelPtr& channel, const Request& request) {
  if (channel->failure != 0) {
    channel->told = true;
    return -channel->failure;
  }
  if (channel->stream && request.op == Op::write && backlogs_.contains(channel->file->identity())) {
    if (!has_room()) return -EAGAIN;
    enqueue(channel, request.data);
    channel->sent += request.data.size();
    return static_cast<std::int64_t>(request.data.size());
  }
  const std::int64_t result = channel->write(request);
  channel->sent += std::max<std::int64_t>(result, 0);
  // After a short write to a file the disk is full, and the guest should hear of it at once.
  if (channel->stream) {
    channel->written = channel->written || result > 0;
  } else {
    channel->written = std::cmp_equal(result, request.data.size()) && result > 0;
  }
  return result;
}

void Output::for_each_unsent(const std::function<void(const Channel&, ByteView)>& visit) const {
  for (const auto& entry : backlogs_) {
    for (const Piece& piece : entry.second) {
      visit(*piece.channel, ByteView{piece.kept.bytes()}.subspan(piece.sent));
    }
  }
}

/// A short write has a reason, which only the next attempt reveals.
void Output::write_to_storage(const ChannelPtr& channel, const Request& request) {
  const std::int64_t count = channel->write(request);
  if (std::cmp_equal(count, request.data.size())) return;
  if (count <= 0) return lose(channel, count);
  Request rest = request;
  rest.data.erase(rest.data.begin(), rest.data.begin() + count);
  rest.args[0] += count;
  write_to_storage(channel, rest);
}

void Output::enqueue(const ChannelPtr& channel, ByteView bytes) {
  promise(*channel, bytes.size());
  backlog_size_ += bytes.size();
  auto& backlog = backlogs_[channel->file->identity()];
  backlog.push_back({channel, Kept{custody_, "output", copy_of(bytes), checksum(bytes)}});
  if (backlog.size() == 1) work_.ring();
  if (!feeder_.joinable()) {
    feeder_ = std::jthread{[this](const std::stop_token& stop) { feed(stop); }};
  }
}

/// Returns whether the piece is done with, for better or worse.
bool Output::send(Piece& piece) {
  const ByteView bytes = piece.kept.bytes();
  while (piece.channel->failure == 0 && piece.sent < bytes.size()) {
    const auto count = piece.channel->send(bytes.subspan(piece.sent));
    if (count == -EAGAIN) return false;
    piece.kept.require_unchanged();
    if (count <= 0) {
      lose(piece.channel, count);
    } else {
      piece.sent += count;
      backlog_size_ -= count;
    }
  }
  backlog_size_ -= bytes.size() - piece.sent;
  withdraw(*piece.channel, bytes.size());
  return true;
}

void Output::feed(const std::stop_token& stop) {
  run_anywhere();
  Doorbell::Sleeper sleeper{work_};
  while (!stop.stop_requested()) {
    std::vector<pollfd> peers;
    try {
      const std::scoped_lock lock{mutex_};
      for (auto& [identity, backlog] : backlogs_) {
        while (!backlog.empty() && send(backlog.front())) backlog.pop_front();
        if (backlog.empty()) continue;
        peers.push_back({.fd = backlog.front().channel->stream->descriptor(), .events = POLLOUT});
      }
      std::erase_if(backlogs_, [](const auto& entry) { return entry.second.empty(); });
    } catch (const LostCopy&) {
      return on_ruin_();
    }
    progress_.ring();
    sleeper.sleep(kNever, std::move(peers));
  }
}

void Output::lose(const ChannelPtr& channel, std::int64_t result) {
  if (channel->failure != 0) return;
  channel->failure = result < 0 ? static_cast<int>(-result) : EIO;
  losses_.push_back({channel, channel->name()});
}

}  // namespace twinvm::world
