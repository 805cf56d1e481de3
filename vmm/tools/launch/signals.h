#pragma once

#include <functional>
#include <thread>

#include "base/fd.h"

namespace twinvm::launch {

/// While it lives, signals sent to TwinVM are caught for the guest. There can be only one.
class SignalRelay {
 public:
  /// Stands for any signal that came with a value from sigqueue, which is not passed on.
  static constexpr int kWithValue = 0;

  /// `deliver` is called on a thread of the relay's own, and is told whether the terminal has sent
  /// the signal. SIGTSTP stops TwinVM at once, unless the guest `has_jobs`.
  explicit SignalRelay(std::function<void(int, bool from_terminal)> deliver, bool has_jobs = false);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

 private:
  Fd read_end_;
  Fd write_end_;
  std::thread thread_;
};

}  // namespace twinvm::launch
