#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/registers.h"
#include "tools/trace/step.h"

namespace twinvm::trace {

/// The count of instructions that a guest has begun, in all its threads.
using Tick = std::uint64_t;

/// Bytes of one page that were read or written. If both, the reading came first.
struct Access {
  VirtualAddress address;
  PhysicalAddress place;
  std::uint64_t size = 0;
  bool reads = false;
  bool writes = false;
};

/// Where one of a block's operands was.
struct Touch {
  VirtualAddress address;
  PhysicalAddress place;
};

/// The first steps of a block, which have just been made.
struct Passage {
  /// Calls `visit(step, access)` for the steps from `first` up to `end`.
  void each_access(unsigned first, unsigned end, const auto& visit) const {
    if (touches == nullptr) {
      for (const Access& access : first < end ? others : std::span<const Access>{})
        visit(0U, access);
      return;
    }
    for (const Touch* touch = touches; const Block::Operand& operand : block.operands) {
      if (operand.step >= end) return;
      if (operand.step >= first) {
        visit(unsigned{operand.step},
              Access{touch->address, touch->place, operand.size, operand.reads, operand.writes});
      }
      ++touch;
    }
  }

  const Block& block;
  unsigned steps = 0;
  Tick start = 0;
  VirtualAddress stack;  ///< RSP before them.
  const Touch* touches = nullptr;
  std::span<const Access> others;  ///< Instead, of a single step.
  /// The step was only tried, or made in part, so nothing is sure to be replaced.
  bool unfinished = false;
};

/// Hears of all that a SoftProcessor does, in order.
class Observer {
 public:
  virtual ~Observer() = default;

  /// The guest goes on after an exit or a stop, perhaps in another thread.
  virtual void resume(const cpu::Registers& regs) = 0;
  /// The guest stops between instructions: short of an exit, or at one that it cannot fetch.
  virtual void pause(const cpu::Registers& regs) = 0;
  /// A block is about to run. Unless this returns true, its next runs may come without the call.
  virtual bool enter(const Block& block, const cpu::Registers& regs) = 0;
  virtual void ran(const Passage& passage) = 0;
};

}  // namespace twinvm::trace
