#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"

namespace twinvm {

struct Pipe {
  Pipe();

  Fd reader;
  Fd writer;
};

/// This process's environment, as NAME=VALUE.
std::vector<std::string> current_environment();

/// How to start a host program.
struct Launch {
  static constexpr int kClosed = -1;

  /// The first is looked up on the PATH of `environment`.
  std::vector<std::string> arguments;
  std::vector<std::string> environment = current_environment();
  std::filesystem::path directory;

  /// For a descriptor of the child, which of ours it is, or kClosed. The rest are inherited.
  std::map<int, int> descriptors;

  /// Runs in the child before it changes directory. It may make system calls and nothing else, and
  /// returns false if one failed.
  std::function<bool()> prepare;

  /// What it gets if it has to end. With any but SIGKILL it can finish its work.
  int last_signal = SIGKILL;
};

/// A host program that this process started. It begins with every signal at its default, and is
/// killed if this object or the thread that made it ends first.
class Child {
 public:
  /// Throws an Error with status 126 or 127 if the program cannot be run.
  explicit Child(const Launch& launch);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  void signal(int number) const;

  /// Becomes readable when the child has ended.
  const Fd& ended() const { return ended_; }

  /// The status as waitpid gives it, or nothing if the child still runs at the deadline.
  std::optional<int> wait_until(Instant deadline);
  int wait();

 private:
  pid_t pid_ = 0;
  int last_signal_;
  Fd ended_;
  std::optional<int> status_;
};

/// A status from waitpid as a shell shows it: the exit code, or 128 plus the signal.
int shell_status(int wait_status);

struct Captured {
  int status = 0;  ///< As a shell shows it.
  std::string out;
  std::string err;
};

/// Runs a program to its end, with no input. `wait` may stand in for Child::wait.
Captured capture(Launch launch, const std::function<int(Child&)>& wait = &Child::wait);

}  // namespace twinvm
