// poll and select.

#include <poll.h>
#include <sys/time.h>

#include <algorithm>
#include <climits>

#include "platforms/process/files/calls.h"
#include "platforms/process/files/readiness.h"

namespace twinvm::process {
namespace {

const Description* pollable(Call& call, int fd) {
  if (!call.files().descriptors().contains(fd)) return nullptr;
  const Description& description = call.files().at(fd);
  return description.path_only() ? nullptr : &description;
}

Result poll(Call& call, std::optional<Duration> timeout) {
  const auto count = call.arg<unsigned>(1);
  if (count > call.descriptor_limit()) return -EINVAL;
  auto entries = load_all<pollfd>(call.read(call.pointer(0), count * sizeof(pollfd)));
  Readiness readiness{call};
  for (const pollfd& entry : entries) {
    if (const Description* description = pollable(call, entry.fd)) {
      readiness.want(*description, entry.events);
    }
  }
  std::int64_t ready = 0;
  for (pollfd& entry : entries) {
    entry.revents = entry.fd < 0 ? 0 : POLLNVAL;
    if (const Description* description = pollable(call, entry.fd)) {
      entry.revents = static_cast<short>(readiness.of(*description, entry.events));
    }
    if (entry.revents != 0) ++ready;
  }
  call.write(call.pointer(0), copy_all(entries));
  return ready > 0 ? ready : wait_or_time_out(call, readiness, timeout);
}

/// One of select's three sets.
struct DescriptorSet {
  unsigned asks_for = 0;
  unsigned counts = 0;  ///< The events that make a member ready.
  VirtualAddress address;
  Bytes bits;

  void for_each_member(int end, auto&& visit) const {
    for (int fd = 0; fd < end && !bits.empty(); ++fd) {
      if ((bits[fd / CHAR_BIT] >> fd % CHAR_BIT & 1) != 0) visit(fd);
    }
  }
  void remove(int fd) { bits[fd / CHAR_BIT] &= ~(1U << fd % CHAR_BIT); }
};

Result select(Call& call, std::optional<Duration> timeout) {
  if (call.arg<int>(0) < 0) return -EINVAL;
  const auto end =
      static_cast<int>(std::min(call.arg<std::uint64_t>(0) & INT_MAX, call.descriptor_limit()));
  std::array<DescriptorSet, 3> sets{{{POLLIN, POLLIN | POLLHUP | POLLERR, call.pointer(1)},
                                     {POLLOUT, POLLOUT | POLLERR, call.pointer(2)},
                                     {POLLPRI, POLLPRI, call.pointer(3)}}};
  Readiness readiness{call};
  for (DescriptorSet& set : sets) {
    if (set.address.value == 0) continue;
    set.bits = call.read(set.address, round_up(end, LONG_WIDTH) / CHAR_BIT);
    set.for_each_member(end, [&](int fd) { readiness.want(opened(call, fd), set.asks_for); });
  }
  std::int64_t ready = 0;
  for (DescriptorSet& set : sets) {
    set.for_each_member(end, [&](int fd) {
      if ((readiness.of(opened(call, fd), set.asks_for) & set.counts) != 0) {
        ++ready;
      } else {
        set.remove(fd);
      }
    });
  }
  Result result = ready > 0 ? ready : wait_or_time_out(call, readiness, timeout);
  // The next attempt needs the sets as the guest gave them.
  if (std::holds_alternative<Wait>(result)) return result;
  for (const DescriptorSet& set : sets) {
    if (!set.bits.empty()) call.write(set.address, set.bits);
  }
  return result;
}

/// Linux tells the guest how much of its timeout is left.
void write_time_left(Call& call, std::size_t index, Duration unit) {
  const std::optional<Instant> deadline = call.progress().deadline;
  if (!deadline || *deadline == kNever) return;
  // Rounded up, or the next attempt might take it for no timeout at all.
  const Duration left = std::max(*deadline - call.now(), Duration::zero()) + unit - 1ns;
  const timespec value{.tv_sec = left / 1s, .tv_nsec = left % 1s / unit};
  if (call.writable(call.pointer(index), sizeof value) == sizeof value) {
    call.put(call.pointer(index), value);
  }
}

Result sys_ppoll(Call& call) {
  mask_signals(call, call.pointer(3), call.arg(4));
  Result result = poll(call, timespec_argument(call, 2));
  write_time_left(call, 2, 1ns);
  return result;
}

Result sys_select(Call& call) {
  constexpr time_t kLongest = INT32_MAX;  // Seconds. Twice as many still fit a Duration.
  std::optional<Duration> timeout;
  if (call.arg(4) != 0) {
    const auto given = call.get<timeval>(call.pointer(4));
    if (given.tv_sec < 0 || given.tv_usec < 0) return -EINVAL;
    timeout = 1s * std::min(given.tv_sec, kLongest) + 1us * std::min(given.tv_usec, kLongest);
  }
  Result result = select(call, timeout);
  write_time_left(call, 4, 1us);
  return result;
}

Result sys_pselect(Call& call) {
  if (call.arg(5) != 0) {
    const auto [mask, size] = call.get<std::array<std::uint64_t, 2>>(call.pointer(5));
    mask_signals(call, VirtualAddress{mask}, size);
  }
  Result result = select(call, timespec_argument(call, 4));
  write_time_left(call, 4, 1ns);
  return result;
}

constexpr auto kPollCalls = std::to_array<SystemCall>({
    {SYS_poll, [](Call& c) { return poll(c, milliseconds_argument(c, 2)); }},
    {SYS_ppoll, sys_ppoll},
    {SYS_select, sys_select},
    {SYS_pselect6, sys_pselect},
});

}  // namespace

SystemCalls poll_calls() { return kPollCalls; }

}  // namespace twinvm::process
