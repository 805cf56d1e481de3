#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <csignal>
#include <vector>

#include "backends/cpu/vm.h"

namespace twinvm {

/// What the host's hardware says of a page, in the terms of x86's machine checks.
enum class MemoryError : std::uint8_t {
  corrected,
  action_optional,  ///< The page is lost, and nothing has used it yet.
  action_required,  ///< The page is lost, and a processor wants it.
  fatal,            ///< A processor has used bad data.
};

struct Poison {
  PageNumber page = 0;
  MemoryError error = MemoryError::corrected;
  pthread_t thread{};  ///< Which met it.
};

/// Collects the memory errors in one replica's RAM. The host reports a lost page with SIGBUS. One
/// that the monitor itself needs ends the process with status 123, unless it is `mirrored`.
class PoisonWatch {
 public:
  PoisonWatch(cpu::Vm& vm, ByteSpan ram);
  PoisonWatch(const PoisonWatch&) = delete;
  PoisonWatch& operator=(const PoisonWatch&) = delete;
  ~PoisonWatch();

  /// Says that another replica checks this one. A lost page is then replaced with zeros at once,
  /// which is no worse than any silent fault, so that whoever wanted it can go on.
  void set_mirrored(bool mirrored) { mirrored_ = mirrored; }
  bool is_mirrored() const { return mirrored_; }

  /// Notes an error, as the handler of SIGBUS does. False if too many are waiting.
  bool note(PageNumber page, MemoryError error);

  /// Cheap enough for every exit.
  bool pending() const { return count_ != 0; }
  std::vector<Poison> take();

 private:
  struct Slot {
    enum class State { free, filling, full };

    std::atomic<State> state = State::free;
    Poison poison;
  };

  static void on_signal(int number, siginfo_t* info, void* context);

  cpu::Vm& vm_;
  ByteSpan ram_;
  std::atomic<bool> mirrored_ = false;
  std::atomic<int> count_ = 0;
  std::array<Slot, 256> slots_;
};

}  // namespace twinvm
