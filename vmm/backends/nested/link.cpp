#include "backends/nested/link.h"

namespace twinvm::nested {

Link::Link(Fd stream, std::function<void(const Message&)> on_message)
    : on_message_(std::move(on_message)),
      wire_(std::move(stream), std::bind_front(&Link::receive, this)) {}

void Link::open(ChannelId id, Endpoint endpoint) {
  channels_.try_emplace(id, wire_, id, std::move(endpoint));
}

std::size_t Link::prune(ChannelId first) {
  std::erase_if(channels_,
                [&](const auto& entry) { return entry.first >= first && entry.second.closed(); });
  return std::distance(channels_.lower_bound(first), channels_.end());
}

void Link::watch(Poller& poller) {
  for (auto& [id, channel] : channels_) channel.watch(poller);
  wire_.watch(poller);
}

Instant Link::report_reading(bool finally) {
  Instant next = kNever;
  for (auto& [id, channel] : channels_) next = std::min(next, channel.report_reading(finally));
  return next;
}

void Link::receive(FrameType type, ChannelId id, ByteView payload) {
  if (type == FrameType::kMessage) {
    on_message_(decode(payload));
  } else if (const auto found = channels_.find(id); found != channels_.end()) {
    found->second.receive(type, payload);
  }
}

}  // namespace twinvm::nested
