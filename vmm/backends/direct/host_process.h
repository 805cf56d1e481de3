#pragma once

#include <sys/types.h>

#include <atomic>
#include <mutex>

#include "base/fd.h"
#include "base/usage.h"

namespace twinvm::direct {

/// A child that runs the stub, with three descriptors and every signal blocked.
///
/// It dies when the monitor does, however that comes about: it holds one end of a pipe, the
/// lifeline, and Linux sends it SIGKILL when the other end closes. PR_SET_PDEATHSIG would tie it to
/// a thread.
class HostProcess {
 public:
  HostProcess(const Fd& stub, const Fd& ram);
  HostProcess(const HostProcess&) = delete;
  HostProcess& operator=(const HostProcess&) = delete;
  ~HostProcess();

  pid_t pid() const { return pid_; }

  /// The processor time that it has used since the last call, or 0 if that was just now.
  Duration take_time(Instant now);

  /// Asks the host whether it still exists.
  bool exists() const;

  /// Whether it has been given up. Any thread may ask.
  bool ended() const { return ended_; }

  /// Returns once it can write to RAM no more.
  void end();

 private:
  pid_t pid_ = 0;
  clockid_t clock_{};
  std::mutex timing_;
  Instant timed_;
  Duration used_{};
  Fd lifeline_;
  std::atomic<bool> ended_ = false;
};

}  // namespace twinvm::direct
