#include "tools/launch/signals.h"

#include <fcntl.h>

#include <array>
#include <atomic>
#include <csignal>
#include <vector>

#include "base/error.h"

namespace twinvm::launch {
namespace {

// A signal handler has no other way to the pipe.
std::atomic<int> relay_pipe = -1;

constexpr std::uint8_t kFromTerminal = 0x80;

void on_signal(int number, siginfo_t* info, void* /*context*/) {
  const int saved = errno;
  // Those who end a job may add a value, which the job is not expected to read.
  const bool ends = number == SIGTERM || number == SIGINT || number == SIGHUP ||
                    number == SIGQUIT || number == SIGCONT;
  const bool has_value = !ends && info->si_code == SI_QUEUE && info->si_ptr != nullptr;
  const bool typed =
      info->si_code == SI_KERNEL && (ends || number == SIGTSTP || number == SIGWINCH);
  const auto byte = static_cast<std::uint8_t>(has_value ? SignalRelay::kWithValue
                                                        : number | (typed ? kFromTerminal : 0));
  [[maybe_unused]] const auto written = ::write(relay_pipe, &byte, 1);
  errno = saved;
}

sigset_t catch_signals(bool has_jobs) {
  std::vector numbers{SIGHUP,  SIGINT,  SIGQUIT,   SIGUSR1, SIGUSR2,  SIGALRM, SIGTERM,
                      SIGCONT, SIGXCPU, SIGVTALRM, SIGPROF, SIGWINCH, SIGIO,   SIGPWR};
  if (has_jobs) numbers.push_back(SIGTSTP);
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) numbers.push_back(number);

  struct sigaction action {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  sigset_t caught;
  sigemptyset(&caught);
  for (const int number : numbers) {
    checked(::sigaction(number, &action, nullptr), "sigaction");
    sigaddset(&caught, number);
  }

  // These two come from writes, whose errors say the same.
  action.sa_handler = SIG_IGN;
  for (const int number : {SIGPIPE, SIGXFSZ}) ::sigaction(number, &action, nullptr);
  return caught;
}

}  // namespace

SignalRelay::SignalRelay(std::function<void(int, bool)> deliver, bool has_jobs) {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "pipe2");
  read_end_ = Fd{ends[0]};
  write_end_ = Fd{ends[1]};
  ::fcntl(write_end_.get(), F_SETFL, O_NONBLOCK);
  relay_pipe = write_end_.get();

  thread_ = std::thread{[this, deliver = std::move(deliver), caught = catch_signals(has_jobs)] {
    ::pthread_sigmask(SIG_UNBLOCK, &caught, nullptr);
    for (std::uint8_t number = 0; ::read(read_end_.get(), &number, 1) == 1;) {
      deliver(number & ~kFromTerminal, (number & kFromTerminal) != 0);
    }
  }};
}

SignalRelay::~SignalRelay() {
  relay_pipe = -1;
  write_end_ = Fd{};
  thread_.join();
}

}  // namespace twinvm::launch
