#pragma once

#include "tools/gdb/trapper.h"

namespace twinvm::gdb {

/// What gdb asks a stopped guest to do.
struct Order {
  Addresses breakpoints;
  Ranges watches;
  std::optional<ThreadId> step;  ///< Stop once this thread has made one instruction.
  bool alone = false;            ///< gdb expects to hear of no other thread.
  bool backward = false;
  std::function<bool()> interrupted;
};

struct Stop {
  enum class Kind {
    step,
    breakpoint,
    watch,
    interrupt,
    fatal_signal,
    ended,
    history_begins,
    history_ends
  };

  Kind kind = Kind::step;
  std::string message;  ///< For gdb's console.
  VirtualAddress watched;
};

/// What makes a guest under gdb move: the host, or a recording.
class Motion {
 public:
  explicit Motion(Trapper& trapper)
      : trapper_(trapper), replica_(trapper.replica()), inferior_(trapper.inferior()) {}
  virtual ~Motion() = default;

  virtual Stop resume(const Order& order) { return run_forward(order); }

  /// Runs on until a process with this id or program is about to run, and makes that the inferior.
  /// False if the guest ends first.
  bool run_to_process(std::string_view name);

  /// Whether it can go backward, and cannot be changed.
  virtual bool replayed() const = 0;

  /// Set once the guest has ended.
  virtual std::optional<Outcome> outcome() = 0;

  /// Does nothing where that is not possible.
  virtual void send_signal(int /*number*/) {}

  /// The thread that ran last, which may have ended.
  ThreadId thread() const { return place_.thread; }
  Inferior& inferior() const { return inferior_; }

 protected:
  struct Place {
    ThreadId thread = 0;
    VirtualAddress rip;

    bool operator==(const Place&) const = default;
  };

  /// Runs on until the trapper, aimed like this, catches the guest, which gives true, or until
  /// anything else has happened to it.
  virtual bool advance(const Addresses& stops, bool step) = 0;

  /// Whether the guest is what runs next.
  virtual bool about_to_run() = 0;

  /// A stop that gdb has not asked for, where the guest has just arrived.
  virtual std::optional<Stop> landmark() const { return std::nullopt; }

  /// Looks where the guest is. True if it is about to run an instruction that it has newly come to:
  /// one that faulted, or had to wait, is come to only once.
  bool arrived(bool caught);

  Stop run_forward(const Order& order);

  Trapper& trapper_;
  Replica& replica_;
  Inferior& inferior_;
  Place place_;
};

}  // namespace twinvm::gdb
