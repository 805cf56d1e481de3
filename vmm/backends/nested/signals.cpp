#include "backends/nested/signals.h"

#include "base/error.h"

namespace twinvm::nested {

SignalReader::SignalReader(std::initializer_list<int> numbers) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int number : numbers) ::sigaddset(&set, number);
  fd_ = Fd{checked(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd")};
  ::pthread_sigmask(SIG_BLOCK, &set, &blocked_before_);
}

SignalReader::~SignalReader() {
  while (next()) {
  }
  ::pthread_sigmask(SIG_SETMASK, &blocked_before_, nullptr);
}

std::optional<signalfd_siginfo> SignalReader::next() {
  signalfd_siginfo signal{};
  if (::read(fd_.get(), &signal, sizeof signal) != sizeof signal) return std::nullopt;
  return signal;
}

}  // namespace twinvm::nested
