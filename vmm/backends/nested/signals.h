#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <initializer_list>
#include <optional>

#include "base/fd.h"

namespace twinvm::nested {

/// While it lives, some signals are read from a descriptor and do not act on this thread.
class SignalReader {
 public:
  explicit SignalReader(std::initializer_list<int> numbers);
  SignalReader(const SignalReader&) = delete;
  SignalReader& operator=(const SignalReader&) = delete;
  ~SignalReader();

  const Fd& fd() const { return fd_; }
  std::optional<signalfd_siginfo> next();

 private:
  sigset_t blocked_before_{};
  Fd fd_;
};

}  // namespace twinvm::nested
