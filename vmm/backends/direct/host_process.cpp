#include "backends/direct/host_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include "backends/direct/stub.h"
#include "base/child.h"
#include "base/error.h"
#include "base/finally.h"

namespace twinvm::direct {

HostProcess::HostProcess(const Fd& stub, const Fd& ram) {
  Pipe lifeline;
  checked(::fcntl(lifeline.reader.get(), F_SETSIG, SIGKILL), "F_SETSIG");
  checked(::fcntl(lifeline.reader.get(), F_SETFL, O_ASYNC | O_NONBLOCK), "O_ASYNC");

  constexpr int kFirstUnused = 3;
  std::array<Fd, kFirstUnused> copies;  // Out of the way of the numbers that they will get.
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  const Finally forget_actions{[&] { ::posix_spawn_file_actions_destroy(&actions); }};
  for (const auto& [target, source] : {std::pair{STUB_OWN_FD, stub.get()},
                                       {STUB_RAM_FD, ram.get()},
                                       {STUB_LIFELINE_FD, lifeline.reader.get()}}) {
    copies.at(target) = Fd{checked(::fcntl(source, F_DUPFD_CLOEXEC, kFirstUnused), "dup")};
    ::posix_spawn_file_actions_adddup2(&actions, copies.at(target).get(), target);
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, kFirstUnused);

  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &all);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::string name = "twinvm-replica";
  const std::array<char*, 2> arguments{name.data(), nullptr};
  const std::string program = path_to_descriptor(STUB_OWN_FD);
  if (const int error = ::posix_spawn(&pid_, program.c_str(), &actions, &attributes,
                                      arguments.data(), &arguments.back())) {
    fail("cannot start a replica's process from memory: {}", describe_errno(error));
  }
  lifeline_ = std::move(lifeline.writer);
  ::clock_getcpuclockid(pid_, &clock_);
}

HostProcess::~HostProcess() {
  end();
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

Duration HostProcess::take_time(Instant now) {
  const std::scoped_lock lock{timing_};
  timespec time{};
  if (now < timed_ + kUsageResolution || ::clock_gettime(clock_, &time) < 0) return {};
  timed_ = now;
  return to_duration(time) - std::exchange(used_, to_duration(time));
}

bool HostProcess::exists() const {
  pollfd event{.fd = lifeline_.get()};
  return ::poll(&event, 1, 0) != 1;
}

void HostProcess::end() {
  // If SIGCHLD is ignored, the number of one that has died may be another's by now.
  if (!ended_.exchange(true) && exists()) ::kill(pid_, SIGKILL);
  pollfd event{.fd = lifeline_.get()};
  TEMP_FAILURE_RETRY(::poll(&event, 1, -1));
}

}  // namespace twinvm::direct
