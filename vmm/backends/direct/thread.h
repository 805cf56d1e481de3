#pragma once

#include <span>

#include "backends/direct/host_process.h"
#include "backends/direct/stub.h"
#include "base/usage.h"

namespace twinvm::direct {

/// The process has died, or was ended because it did not behave as the stub does.
struct Lost {
  std::string_view reason;
};

/// The monitor's side of one thread of a replica's process. Whatever waits for it may throw Lost.
class Thread {
 public:
  Thread(HostProcess& process, Stub& stub, Desk& desk)
      : process_(process), stub_(stub), desk_(desk) {}

  Desk& desk() const { return desk_; }

  /// Waits for the first answer of the thread that has this id.
  void greet(pid_t id);

  /// Has it make system calls, up to the first that fails. Returns that one's error, or 0. Only one
  /// thread of a process may do so at a time.
  int perform(std::span<const HostCall> calls);

  /// Runs the guest from the desk's context until a signal stops it. False, at once, if the calling
  /// thread has been kicked.
  bool run();

  [[noreturn]] void lose(std::string_view reason);

 private:
  void follow(unsigned core);
  void give(std::uint32_t order);
  void await_answer();
  bool ignores_timer(std::uint64_t& user_ticks) const;
  void account(Instant start, Instant end);

  HostProcess& process_;
  Stub& stub_;
  Desk& desk_;
  pid_t id_ = 0;
  std::optional<unsigned> core_;
  Instant armed_;
  Usage usage_;
  Duration elapsed_{};    ///< In runs, since `usage_` was taken.
  bool crowded_ = false;  ///< It has had to wait for its core.
};

}  // namespace twinvm::direct
