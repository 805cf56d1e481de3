#pragma once

#include <thread>

#include "base/fd.h"
#include "world/host.h"

namespace twinvm::cli {

/// While it lives, signals sent to TwinVM become the guest's OutsideEvents. Those of job control
/// still stop and continue TwinVM as a whole. There can be only one.
class SignalRelay {
 public:
  explicit SignalRelay(Host& host);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

 private:
  Fd read_end_;
  Fd write_end_;
  std::thread thread_;
};

}  // namespace twinvm::cli
