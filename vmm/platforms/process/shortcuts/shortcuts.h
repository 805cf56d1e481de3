#pragma once

#include <optional>

#include "platforms/process/processors.h"
#include "platforms/process/shortcuts/area.h"
#include "platforms/process/shortcuts/habits.h"

namespace twinvm::process {

struct ReadAhead {
  Handle handle = Handle::none;
  std::uint32_t size = 0;

  void serialize(auto& archive) { archive(handle, size); }
};

struct WriteQueue {
  Handle handle = Handle::none;  ///< None for /dev/null.
  Instant due;

  void serialize(auto& archive) { archive(handle, due); }
};

/// Answers a process's most frequent calls inside the guest: small reads of a file from a buffer,
/// small writes into a queue, and clocks from a recent reading. They are open for one process at a
/// time, which has one thread, and are closed before anything could tell the difference.
class Shortcuts {
 public:
  explicit Shortcuts(ProcessTree& tree) : tree_(tree) {}

  bool enabled = false;
  /// Reliable mode promises writes anyway. In performance mode each has its real result.
  bool promises_writes = true;

  void before(Call& call);
  /// For a call that has returned at once, to a thread whose registers these are.
  void after(Call& call, const cpu::Registers& regs);
  /// Serves an exception if it is a routine's.
  bool absorb(Process& process, cpu::Registers& regs, const Exception& exception);

  /// Makes the queued writes, and moves the offset of the file that was read. The process may be
  /// running. Throws a MappingFailure if a write is lost.
  void close_files();
  /// When that is due if no call comes first.
  Instant files_due() const { return queue_ ? queue_->due : kNever; }
  void attend();

  // See Platform.
  void end_lease();
  Instant lease_end() const;
  std::uint32_t uses_of_lease() const { return seen_control().tickets; }
  void limit_lease(std::uint32_t uses);

  void serialize(auto& archive) { archive(enabled, owner_, control_, ahead_, queue_, lease_); }

 private:
  // shortcuts.cpp
  Process& owner() const;
  Controls& control();
  const Controls& seen_control() const;
  bool take_over(Process& process);

  // files.cpp
  void note_read(Call& call, const cpu::Registers& regs);
  void note_write(Call& call, const cpu::Registers& regs, Shortcut shortcut);
  bool vet_writes(Process& process);
  void open_queue(Process& process);
  void close_reads();
  void close_queue();

  // clocks.cpp
  void note_reading(Process& process, const cpu::Registers& regs, Shortcut shortcut,
                    clockid_t clock);

  ProcessTree& tree_;
  int owner_ = 0;
  PhysicalAddress control_;
  std::optional<ReadAhead> ahead_;
  std::optional<WriteQueue> queue_;
  std::optional<Instant> lease_;  ///< Its end.
};

}  // namespace twinvm::process
