#include "world/readiness.h"

#include <algorithm>

namespace twinvm::world {
namespace {

constexpr int kReadable = POLLIN | POLLRDNORM;
constexpr int kWritable = POLLOUT | POLLWRNORM;

}  // namespace

Readiness::Readiness(const Handles& handles, const Output& output, const HostSockets& sockets,
                     const std::vector<PollEntry>& wanted) {
  for (const PollEntry& entry : wanted) {
    if (entry.handle != kSocketNews) {
      add(handles.find(entry.handle), output, entry);
      continue;
    }
    ready_.push_back({entry.handle, sockets.has_old_news() ? POLLIN : 0});
    descriptors_.push_back({.fd = sockets.descriptor(), .events = POLLIN});
  }
  if (descriptors_.empty() || ::poll(descriptors_.data(), descriptors_.size(), 0) <= 0) return;
  for (std::size_t i = 0; i < ready_.size(); ++i) ready_[i].events |= descriptors_[i].revents;
}

bool Readiness::any() const {
  return std::ranges::any_of(ready_, [](const PollEntry& entry) { return entry.events != 0; });
}

void Readiness::add(const ChannelPtr& channel, const Output& output, PollEntry wanted) {
  std::int64_t& known = ready_.emplace_back(PollEntry{wanted.handle}).events;
  pollfd& host = descriptors_.emplace_back(pollfd{.fd = -1});
  if (!channel) {
    known = POLLNVAL;
    return;
  }
  if (!channel->stream) {
    known = wanted.events & (kReadable | kWritable);
    return;
  }
  if (channel->stream->has_put_back()) known |= wanted.events & kReadable;
  if (output.owes(*channel->file)) {
    if (output.has_room()) known |= wanted.events & kWritable;
    wanted.events &= ~kWritable;
  }
  host = {.fd = channel->stream->descriptor(), .events = static_cast<short>(wanted.events)};
  channels_.push_back(channel);
}

}  // namespace twinvm::world
