#include "platforms/process/files/readiness.h"

#include <linux/limits.h>
#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>

#include "base/overloaded.h"
#include "platforms/process/signals/delivery.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

constexpr unsigned kReadable = POLLIN | POLLRDNORM;
constexpr unsigned kWritable = POLLOUT | POLLWRNORM;
constexpr unsigned kAlwaysReported = POLLERR | POLLHUP | POLLNVAL;
constexpr unsigned kRequestable = kReadable | kWritable | POLLPRI | POLLRDHUP;

unsigned when(bool condition, unsigned events) { return condition ? events : 0; }

unsigned state_of_pipe(const Pipe& pipe, const Description& end) {
  const unsigned as_reader =
      when(!pipe.contents.empty(), kReadable) | when(pipe.writers == 0, POLLHUP);
  const unsigned as_writer = when(pipe.contents.size() + PIPE_BUF <= pipe.capacity, kWritable) |
                             when(pipe.readers == 0, POLLERR);
  return when(end.readable(), as_reader) | when(end.writable(), as_writer);
}

unsigned state_of_pair(const Pipe& in, const Pipe& out) {
  return when(!in.contents.empty(), kReadable) | when(in.ended(), kReadable | POLLRDHUP) |
         when(out.readers == 0 || out.contents.size() + PIPE_BUF <= out.capacity, kWritable) |
         when(in.ended() && out.broken(), POLLHUP) | when(in.reset, POLLERR);
}

}  // namespace

void Readiness::want(const Description& description, unsigned events) {
  std::ranges::copy(description.subjects(), std::back_inserter(subjects_));
  include(description, events);
}

/// A list is notified for all that it watches.
void Readiness::include(const Description& description, unsigned events) {
  if (const auto* file = description.as<WorldFile>()) {
    if (!file->is_storage()) wanted_[file->handle] |= events & kRequestable;
  }
  if ((events & kReadable) == 0) return;
  if (const auto* ticker = description.as<Ticker>())
    next_tick_ = std::min(next_tick_, ticker->next);
  if (const auto* list = description.as<WatchList>()) {
    for (const WatchList::Key& key : list->candidates) {
      const WatchList::Watch& watch = list->watches.at(key);
      const Description* watched = call_.open_files().find(key.first);
      if (watched != nullptr && watch.armed) {
        include(*watched, watch.events & ~already_told(*watched, watch));
      }
    }
  }
}

unsigned Readiness::of(const Description& description, unsigned events) {
  return state_of(description) & (events | kAlwaysReported);
}

unsigned Readiness::news(ObjectId watched, const WatchList::Watch& watch) {
  const Description* description = call_.open_files().find(watched);
  if (description == nullptr || !watch.armed) return 0;
  return of(*description, watch.events) & ~already_told(*description, watch);
}

std::uint64_t Readiness::transfers(const Description& description) const {
  if (const auto* ref = description.as<SocketRef>())
    return call_.tree().sockets.at(ref->socket).changes;
  if (const auto* end = description.as<TerminalEnd>())
    return call_.tree().terminals.at(end->terminal).changes;
  std::uint64_t count = description.transfers;
  for (const auto end : {description.inflow(), description.outflow()}) {
    if (end) count += call_.open_files().pipe(*end).transfers;
  }
  return count;
}

unsigned Readiness::already_told(const Description& description,
                                 const WatchList::Watch& watch) const {
  return when((watch.events & EPOLLET) != 0 && watch.transfers == transfers(description),
              watch.reported);
}

unsigned Readiness::state_of(const Description& description) {
  return std::visit(
      Overloaded{
          [&](const WorldFile& file) {
            return file.is_storage() ? kReadable | kWritable : state_of(file.handle);
          },
          [&](const PipeEnd& end) {
            return state_of_pipe(call_.open_files().pipe(end), description);
          },
          [&](const SocketEnd& end) {
            return state_of_pair(call_.open_files().pipe(end.in), call_.open_files().pipe(end.out));
          },
          [&](const SignalSource& source) {
            return when((pending(call_.process(), call_.thread()) & source.wanted) != 0, POLLIN);
          },
          [](const Counter& counter) {
            return when(counter.value > 0, POLLIN) |
                   when(counter.value < Counter::kLargest, POLLOUT);
          },
          [&](const Ticker& ticker) { return when(call_.now() >= ticker.next, POLLIN); },
          [&](const WatchList& list) {
            const auto has_news = [&](const WatchList::Key& key) {
              return news(key.first, list.watches.at(key)) != 0;
            };
            return when(std::ranges::any_of(list.candidates, has_news), kReadable);
          },
          [&](const SocketRef& ref) { return state_of_socket(call_.tree().sockets, ref.socket); },
          [&](const TerminalEnd& end) {
            return call_.tree().terminals.at(end.terminal).events(end.master);
          },
          [&](const ProcessHandle& handle) {
            const Process* process = handle.find(call_.tree());
            return when(process == nullptr || process->life.zombie, kReadable);
          },
          [](const SelfEntry&) { return kReadable | kWritable; },
      },
      description.object);
}

unsigned Readiness::state_of(Handle handle) {
  if (!ready_) {
    std::vector<PollEntry> entries;
    for (const auto& [wanted, events] : wanted_) entries.push_back({wanted, events});
    const Reply reply = call_.world().call({.op = Op::poll, .data = copy_all(entries)});
    ready_.emplace();
    for (const PollEntry& entry : load_all<PollEntry>(reply.data)) {
      (*ready_)[entry.handle] = static_cast<unsigned>(entry.events);
    }
  }
  return (*ready_)[handle];
}

Wait Readiness::wait(Instant deadline, Wait::OnSignal on_signal) const {
  Wakeup wakeup{.deadline = std::min(deadline, next_tick_)};
  for (const auto& [handle, events] : wanted_) {
    // A hang-up that the guest has passed over would end every wait at once.
    const bool passed_over =
        ready_ && ready_->contains(handle) && (ready_->at(handle) & kAlwaysReported) != 0;
    if (!passed_over) wakeup.interests.push_back({handle, static_cast<short>(events)});
  }
  return {wakeup, on_signal, subjects_};
}

Result wait_or_time_out(Call& call, const Readiness& readiness, std::optional<Duration> timeout) {
  if (timeout == Duration::zero()) return 0;
  const Instant deadline = timeout ? call.deadline_after(*timeout) : kNever;
  if (timeout && call.now() >= deadline) return 0;
  return readiness.wait(deadline, Wait::OnSignal::interrupt);
}

std::optional<Duration> milliseconds_argument(Call& call, std::size_t index) {
  if (call.arg<int>(index) < 0) return std::nullopt;
  return std::chrono::milliseconds{call.arg<int>(index)};
}

std::optional<Duration> timespec_argument(Call& call, std::size_t index) {
  if (call.arg(index) == 0) return std::nullopt;
  return call.timeout_at(call.pointer(index));
}

void mask_signals(Call& call, VirtualAddress mask, std::size_t size) {
  if (mask.value == 0) return;
  if (size != sizeof(SignalSet)) throw Refusal{EINVAL};
  call.mask_signals_meanwhile(call.get<SignalSet>(mask));
}

}  // namespace twinvm::process
