#pragma once

#include <functional>
#include <thread>

#include "base/fd.h"

namespace twinvm::launch {

/// While it lives, signals sent to TwinVM are caught for the guest. Those of job control
/// still stop and continue TwinVM as a whole. There can be only one.
class SignalRelay {
 public:
  /// Stands for any signal that came with a value from sigqueue, which is not passed on.
  static constexpr int kWithValue = 0;

  /// `deliver` is called on a thread of the relay's own.
  explicit SignalRelay(std::function<void(int)> deliver);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

 private:
  Fd read_end_;
  Fd write_end_;
  std::thread thread_;
};

}  // namespace twinvm::launch
