#include "platforms/process/signals/signal.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace twinvm::process {
namespace {

constexpr std::size_t kMostQueued = 4096;
constexpr std::uint64_t kSmallestStack = 2048;

constexpr SignalSet kIgnoredByDefault =
    set_of(SIGCHLD) | set_of(SIGCONT) | set_of(SIGURG) | set_of(SIGWINCH);

constexpr SignalSet kFaults =
    set_of(SIGSEGV) | set_of(SIGBUS) | set_of(SIGILL) | set_of(SIGTRAP) | set_of(SIGFPE);

}  // namespace

std::string name_of_signal(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

Signal::Signal(int number, int code) {
  std::ranges::fill(writable_bytes_of(info), 0);
  info.si_signo = number;
  info.si_code = code;
}

SignalStack SignalStack::seen_from(std::uint64_t rsp) const {
  SignalStack seen = *this;
  if (holds(rsp) && (flags & kAutoDisarm) == 0) seen.flags |= SS_ONSTACK;
  return seen;
}

int SignalStack::replace(const SignalStack& wish, std::uint64_t rsp) {
  if ((seen_from(rsp).flags & SS_ONSTACK) != 0) return EPERM;
  const std::uint32_t mode = wish.flags & ~kAutoDisarm;
  if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE) return EINVAL;
  if (mode != SS_DISABLE && wish.size < kSmallestStack) return ENOMEM;
  *this =
      mode == SS_DISABLE
          ? SignalStack{}
          : SignalStack{.base = wish.base, .flags = wish.flags & kAutoDisarm, .size = wish.size};
  return 0;
}

SignalSet SignalQueue::numbers() const {
  SignalSet set = 0;
  for (const Signal& signal : signals_) set |= set_of(signal.number());
  return set;
}

bool SignalQueue::push(const Signal& signal) {
  if (signal.number() < kFirstRealTimeSignal) {
    if ((numbers() & set_of(signal.number())) != 0) return true;
  } else if (signals_.size() >= kMostQueued) {
    return false;
  }
  signals_.push_back(signal);
  return true;
}

std::optional<Signal> SignalQueue::take(SignalSet wanted) {
  wanted &= numbers();
  if (wanted == 0) return std::nullopt;
  if ((wanted & kFaults) != 0) wanted &= kFaults;
  const auto first = std::ranges::find(signals_, std::countr_zero(wanted) + 1, &Signal::number);
  const Signal signal = *first;
  signals_.erase(first);
  return signal;
}

void SignalQueue::discard(SignalSet unwanted) {
  std::erase_if(signals_,
                [&](const Signal& signal) { return (set_of(signal.number()) & unwanted) != 0; });
}

Signal* SignalQueue::of_timer(int timer) {
  const auto found = std::ranges::find_if(signals_, [&](const Signal& signal) {
    return signal.info.si_code == SI_TIMER && signal.info.si_timerid == timer;
  });
  return found == signals_.end() ? nullptr : &*found;
}

bool ProcessSignals::ignores(int signal) const {
  const std::uint64_t handler = actions.at(signal - 1).handler;
  return handler == SignalAction::kIgnore ||
         (handler == SignalAction::kDefault && (kIgnoredByDefault & set_of(signal)) != 0);
}

void ProcessSignals::forget_handlers() {
  for (SignalAction& action : actions) {
    action = {action.handler == SignalAction::kIgnore ? action.handler : SignalAction::kDefault};
  }
}

}  // namespace twinvm::process
