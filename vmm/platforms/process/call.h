#pragma once

// What the code of a system call sees, and how it answers.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "base/address.h"
#include "base/format/version.h"
#include "world/world.h"

namespace twinvm::process {

class Files;
class OpenFiles;
struct Process;
struct ProcessTree;
struct Thread;

/// Names an open file description, or anything else that a call can wait for. Never used twice.
using ObjectId = std::uint64_t;

/// Signal N is bit N - 1, as in the kernel's sigset_t.
using SignalSet = std::uint64_t;

/// A call cannot finish yet. It is run again from its start, with the same arguments and its
/// Progress, once the deadline is due, a handle is ready or an object has changed, and sometimes
/// for no reason.
struct Wait {
  /// What a signal handler does to a waiting call. One with `Progress::done` returns that instead.
  enum class OnSignal : std::uint8_t { restart_if_asked, restart, interrupt };

  Wakeup until;
  OnSignal on_signal = OnSignal::restart_if_asked;

  std::vector<ObjectId> objects;

  void serialize(auto& archive) {
    archive(until, on_signal);
    since(2, archive, objects);
  }
};

/// Ends the exit in hand and goes on at once, so that a long transfer keeps the log bounded. No
/// signal cuts it short.
struct Yield {};

/// The call's value, which is a negated errno for a failure, or else why it has none yet.
using Result = std::variant<std::int64_t, Wait, Yield>;

/// What a call remembers from one attempt to the next.
struct Progress {
  std::uint64_t done = 0;           ///< Bytes transferred so far.
  std::optional<Instant> deadline;  ///< A relative timeout, once it has been made absolute.
  bool waited = false;              ///< False on the first attempt.
  Handle opening = Handle::none;    ///< A FIFO that has no writer yet. It is held until the end.

  void serialize(auto& archive) {
    archive(done, deadline, waited);
    since(2, archive, opening);
  }
};

/// The most data that one attempt should move before it yields.
constexpr std::size_t kTransferPerAttempt = 4 * kLargestTransfer;

/// Thrown to end the call in hand with an errno, from any depth. It never leaves the dispatcher.
/// A call with `Progress::done` returns that instead.
struct Refusal {
  int error = 0;
};

/// One attempt at one system call.
class Call final : private World {
 public:
  using Arguments = std::array<std::uint64_t, 6>;

  Call(Process& process, Thread& thread, long number, const Arguments& arguments)
      : process_(process), thread_(thread), number_(number), arguments_(arguments) {}

  long number() const { return number_; }

  /// An argument, cut to the type that the kernel gives it: `call.arg<int>(0)`.
  template <class T = std::uint64_t>
  T arg(std::size_t index) const {
    return static_cast<T>(arguments_.at(index));
  }
  VirtualAddress pointer(std::size_t index) const { return VirtualAddress{arg(index)}; }

  // ---- Guest memory. A bad pointer throws Refusal{EFAULT}.

  Bytes read(VirtualAddress from, std::size_t size);
  void write(VirtualAddress to, ByteView bytes);

  template <Plain T>
  T get(VirtualAddress from) {
    return load<T>(read(from, sizeof(T)));
  }
  template <Plain T>
  void put(VirtualAddress to, const T& value) {
    write(to, bytes_of(value));
  }

  /// A C string. One of `limit` bytes or more, its NUL not counted, is refused with `too_long`.
  std::string text(VirtualAddress from, std::size_t limit, int too_long);
  std::string path(VirtualAddress from);

  /// How many of the first `size` bytes can be accessed. Ask before consuming input.
  std::size_t readable(VirtualAddress from, std::size_t size) const;
  std::size_t writable(VirtualAddress to, std::size_t size) const;

  // ---- Waiting

  Progress& progress();

  /// The World's CLOCK_MONOTONIC.
  Instant now();

  /// When a timeout that began with the call's first attempt ends.
  Instant deadline_after(Duration timeout);

  /// A timespec as a duration, saturated. Throws Refusal{EINVAL} if it is malformed.
  Duration timeout_at(VirtualAddress from);

  /// Replaces the thread's signal mask until the call ends, as ppoll does.
  void mask_signals_meanwhile(SignalSet mask);

  /// Runs the calls again that wait for an object, such as a pipe that has been written to.
  void notify(ObjectId object);

  // ---- The rest of the process

  /// Its requests have the rights of the caller's user.
  World& world();
  Files& files();
  OpenFiles& open_files();
  ProcessTree& tree();
  Process& process() { return process_; }
  Thread& thread() { return thread_; }

  /// Sends a signal to the calling thread, as a write to a closed pipe does.
  void raise(int signal);

  /// Ends the run with status 125, because the guest has asked for something that `twinvm exec`
  /// lacks, such as "ioctl TIOCSTI". An error would be made up, and a program that ignores it would
  /// go on to a wrong result. Returns the negated `error`, which only version 1 gets to see.
  std::int64_t unsupported(std::string_view what, int error);

  /// The same, for what version 1 remembered in its state.
  std::int64_t noted_as_unsupported(std::string_view what, int error);

  /// Whether a run of version 1 is being replayed, which must get the answers that it got then.
  bool in_version_1() const;

  int process_id() const;
  int thread_id() const;
  std::uint64_t descriptor_limit() const;

 private:
  Reply call(Request request) override;

  Process& process_;
  Thread& thread_;
  long number_;
  Arguments arguments_;
};

/// One row of the dispatch table. A family of calls offers a function that returns its rows:
///
///     constexpr auto kFileCalls = std::to_array<SystemCall>({{SYS_read, sys_read}, ...});
///     SystemCalls file_system_calls() { return kFileCalls; }
struct SystemCall {
  long number = 0;
  Result (*serve)(Call&) = nullptr;
};

using SystemCalls = std::span<const SystemCall>;

}  // namespace twinvm::process
