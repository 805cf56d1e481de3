#pragma once

#include "engine/replica/platform.h"
#include "world/host.h"

namespace twinvm {

/// Watches a platform's Wakeup while the guest is running, without a system call at every exit.
class Attention {
 public:
  Attention(const Platform& platform, Host& host) : platform_(platform), host_(host) {}

  /// Whether the platform should attend now.
  bool due() {
    const Wakeup wakeup = platform_.wakeup();
    const Instant now = Clock::now();
    if (host_.has_events() || host_.own_time(wakeup.deadline) <= now) return true;
    if (wakeup.interests.empty() || now < polled_ + kPollAtExits) return false;
    polled_ = now;
    return host_.wait(wakeup, now);
  }

  /// When to ask `due` again if no exit comes first, but not before `earliest`.
  Instant next_look(Instant earliest) const {
    const Wakeup wakeup = platform_.wakeup();
    const Instant poll = wakeup.interests.empty() ? kNever : polled_ + kPollWhileRunning;
    return std::max(earliest, std::min(host_.own_time(wakeup.deadline), poll));
  }

 private:
  static constexpr Duration kPollAtExits = 500us;
  static constexpr Duration kPollWhileRunning = 10ms;

  const Platform& platform_;
  Host& host_;
  Instant polled_;
};

}  // namespace twinvm
