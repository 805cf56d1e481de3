#pragma once

#include <map>
#include <optional>

#include "platforms/process/files/files.h"

namespace twinvm::process {

/// Finds out which descriptions are ready, with at most one question to the World. Events are
/// poll's, which are also epoll's. First say what you `want`, then ask.
class Readiness {
 public:
  explicit Readiness(Call& call) : call_(call) {}

  void want(const Description& description, unsigned events);

  /// Those of `events` that are ready, and errors and hang-ups in any case.
  unsigned of(const Description& description, unsigned events);

  /// What an epoll watch has to report.
  unsigned news(ObjectId watched, const WatchList::Watch& watch);

  /// Changes whenever an edge-triggered watch may report again.
  std::uint64_t transfers(const Description& description) const;

  /// When to look again.
  Wait wait(Instant deadline, Wait::OnSignal on_signal = Wait::OnSignal::restart_if_asked) const;

 private:
  void include(const Description& description, unsigned events);
  unsigned state_of(const Description& description);
  unsigned state_of(Handle handle);
  unsigned already_told(const Description& description, const WatchList::Watch& watch) const;

  Call& call_;
  std::map<Handle, unsigned> wanted_;
  std::vector<ObjectId> subjects_;
  std::optional<std::map<Handle, unsigned>> ready_;
  Instant next_tick_ = kNever;
};

/// Ends a poll, select or epoll_wait in which nothing is ready: with 0 if its time is up.
Result wait_or_time_out(Call& call, const Readiness& readiness, std::optional<Duration> timeout);

/// A timeout in milliseconds, or in a timespec. A negative one, or a null pointer, is none.
std::optional<Duration> milliseconds_argument(Call& call, std::size_t index);
std::optional<Duration> timespec_argument(Call& call, std::size_t index);

/// Applies the signal mask that ppoll and its like may be given.
void mask_signals(Call& call, VirtualAddress mask, std::size_t size);

}  // namespace twinvm::process
