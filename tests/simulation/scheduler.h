#pragma once

#include <sched.h>
#include <ucontext.h>

#include <functional>
#include <list>
#include <string_view>

#include <algorithm>
#include <memory>
#include "base/checksum.h"
#include "simulation/dice.h"

namespace twinvm::simulation {

/// Prints the reason and the seed, and ends the process.
[[noreturn]] void violated(std::string_view reason);

/// What the engine takes for a thread.
struct Fibre {
  int id = 0;
  std::function<void()> body;
  bool ended = false;
  Instant wakes;  ///< kNever while it only waits for `awaits`.
  const void* awaits = nullptr;
  /// The end of a freeze, for all threads of its host. A new thread inherits it.
  std::shared_ptr<Instant> thaws = std::make_shared<Instant>();
  Duration processor_time{};
  cpu_set_t cores{};
  Instant timer = kNever;
  bool kicked = false;
  std::vector<std::function<void()>> destructors;

  ucontext_t context{};
  Bytes stack;
  Bytes thread_locals;

  Instant goes_on() const { return std::max(wakes, *thaws); }
};

/// Runs fibres on one thread and one simulated clock, in an order that the dice choose. The C
/// library's threads, locks and clocks are replaced by calls to it (libc.cpp), so that the engine
/// runs unchanged.
class Scheduler {
 public:
  /// How the simulated host treats its threads.
  struct Temper {
    double switches =
        0.5;            ///< The chance, at each lock or look at the clock, that another goes on.
    double stalls = 0;  ///< The same for being kept off the core.
    Duration longest_stall = 1ms;
    double stolen = 0;  ///< The share of stalls that are counted as the thread's own time.
    unsigned cores = 2;
  };

  /// No host has such cores, so none of its topology is found.
  static constexpr unsigned kFirstCore = 1000;

  static constexpr Duration kStart = 1h;

  /// Null outside `run`.
  static Scheduler* current;

  Scheduler(Dice& dice, Temper temper) : dice_(dice), temper_(temper) {}

  /// Returns when every fibre has ended. It is a violation if they never can.
  void run(std::function<void()> main);

  Instant now() const { return now_; }
  Fibre& self() { return *running_; }
  Fibre* find(int id);
  unsigned core();
  Fibre& spawn(std::function<void()> body);

  /// A moment of the monitor's own work, in which anything may happen.
  void tick();
  /// Work that goes on beside that of other fibres.
  void work(Duration time);
  void sleep(Duration time) { wait(nullptr, now_ + time); }
  /// Returns at `until`, or when `key` is woken.
  void wait(const void* key, Instant until = kNever);
  void wake(const void* key);

  /// It is a violation to be still running then.
  Instant deadline = kNever;
  /// Of every switch so far, and whatever else was mixed in.
  Checksum trace = 0;

 private:
  static void enter();
  void maybe_stall();
  void yield();
  void switch_to(Fibre& next);

  Dice& dice_;
  Temper temper_;
  Instant now_{kStart};
  std::list<Fibre> fibres_;
  Fibre outside_;
  Fibre* running_ = &outside_;
  int next_id_ = 1;
};

inline Scheduler& host() { return *Scheduler::current; }

}  // namespace twinvm::simulation
