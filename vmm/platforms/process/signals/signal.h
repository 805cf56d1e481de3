#pragma once

#include <csignal>
#include <deque>
#include <optional>
#include <string>

#include "platforms/process/call.h"
#include "platforms/process/processors.h"

namespace twinvm::process {

constexpr int kSignals = 64;
constexpr int kFirstRealTimeSignal = 32;

constexpr bool is_signal(std::int64_t number) { return number >= 1 && number <= kSignals; }
constexpr SignalSet set_of(int signal) { return SignalSet{1} << (signal - 1); }

constexpr SignalSet kUnblockable = set_of(SIGKILL) | set_of(SIGSTOP);
constexpr SignalSet kStopping =
    set_of(SIGSTOP) | set_of(SIGTSTP) | set_of(SIGTTIN) | set_of(SIGTTOU);

/// "SIGSEGV", or "signal 40".
std::string name_of_signal(int signal);

/// One instance of a signal.
struct Signal {
  Signal() = default;
  Signal(int number, int code);

  int number() const { return info.si_signo; }

  siginfo_t info{};
  Exception cause;  ///< If the processor raised it.
  int taker = 0;    ///< The thread that is asked first, if it is sent to the process.

  void serialize(auto& archive) {
    archive(raw(info), cause);
    since(2, archive, taker);
  }
};

/// The kernel's struct sigaction.
struct SignalAction {
  static constexpr std::uint64_t kDefault = 0, kIgnore = 1;

  std::uint64_t handler = kDefault;
  std::uint64_t flags = 0;
  std::uint64_t restorer = 0;
  SignalSet mask = 0;

  void serialize(auto& archive) { archive(handler, flags, restorer, mask); }
};

/// The kernel's stack_t.
struct SignalStack {
  static constexpr std::uint32_t kAutoDisarm = 1U << 31;

  VirtualAddress base;
  std::uint32_t flags = SS_DISABLE;
  std::uint32_t unused = 0;
  std::uint64_t size = 0;

  bool holds(std::uint64_t rsp) const { return rsp - base.value - 1 < size; }

  /// As sigaltstack reports it to a thread whose stack pointer is `rsp`.
  SignalStack seen_from(std::uint64_t rsp) const;

  /// Changes it as sigaltstack does. Returns an errno, or 0.
  int replace(const SignalStack& wish, std::uint64_t rsp);

  void serialize(auto& archive) { archive(base, flags, size); }
};

/// Signals that wait for delivery.
class SignalQueue {
 public:
  SignalSet numbers() const;
  const std::deque<Signal>& all() const { return signals_; }

  /// Only real-time signals pile up. Returns false if there are too many.
  bool push(const Signal& signal);

  /// The most urgent among `wanted`.
  std::optional<Signal> take(SignalSet wanted);
  void discard(SignalSet unwanted);

  /// The waiting signal of a POSIX timer, or null.
  Signal* of_timer(int timer);

  void serialize(auto& archive) { archive(signals_); }

 private:
  std::deque<Signal> signals_;
};

struct ThreadSignals {
  SignalQueue pending;
  SignalSet blocked = 0;
  std::optional<SignalSet> blocked_after_call;  ///< While a call has replaced the mask.
  SignalSet awaited = 0;                        ///< By sigtimedwait.
  SignalStack stack;

  void serialize(auto& archive) { archive(pending, blocked, blocked_after_call, awaited, stack); }
};

struct ProcessSignals {
  SignalQueue pending;
  std::array<SignalAction, kSignals> actions{};

  SignalAction& action(int signal) { return actions.at(signal - 1); }
  bool ignores(int signal) const;
  /// As execve does.
  void forget_handlers();

  void serialize(auto& archive) { archive(pending, actions); }
};

}  // namespace twinvm::process
