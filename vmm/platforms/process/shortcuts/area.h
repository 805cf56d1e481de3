#pragma once

// The area is a mapping near a process's C library: a page of routines, a page to control them, a
// buffer of input and one of output. It is the guest's memory, so nothing in it is trusted.

#include <ctime>

#include "backends/cpu/registers.h"
#include "platforms/process/shortcuts/area_layout.h"
#include "platforms/process/shortcuts/plantings.h"

namespace twinvm::process {

class AddressSpace;

struct Controls {
  /// As a cursor.
  static constexpr std::uint32_t kClosed = 1U << 31;

  struct Returns {
    std::uint64_t with_result = 0;
    std::uint64_t for_real_call = 0;
  };

  std::uint32_t read_at = kClosed;
  std::int32_t read_fd = 0;
  std::uint32_t read_end = 0;
  std::uint32_t write_at = kClosed;
  std::int32_t write_fd = 0;

  // Each reading takes a ticket, and is as many nanoseconds later than `times` as that says.
  std::uint32_t clocks = 0;  ///< A bit for each id that may be read.
  std::uint32_t tickets = 0;
  std::uint32_t limit = 0;
  std::array<timespec, 8> times{};

  std::uint64_t saved_rsi = 0;
  std::uint64_t saved_rdi = 0;
  std::uint64_t thread_flag = 0;
  std::array<Returns, 5> returns{};
};
static_assert(offsetof(Controls, read_at) == CONTROL_READ_AT &&
              offsetof(Controls, read_fd) == CONTROL_READ_FD &&
              offsetof(Controls, read_end) == CONTROL_READ_END &&
              offsetof(Controls, write_at) == CONTROL_WRITE_AT &&
              offsetof(Controls, write_fd) == CONTROL_WRITE_FD &&
              offsetof(Controls, clocks) == CONTROL_CLOCKS &&
              offsetof(Controls, tickets) == CONTROL_TICKETS &&
              offsetof(Controls, limit) == CONTROL_LIMIT &&
              offsetof(Controls, times) == CONTROL_TIMES &&
              offsetof(Controls, saved_rsi) == CONTROL_SAVED_RSI &&
              offsetof(Controls, saved_rdi) == CONTROL_SAVED_RDI &&
              offsetof(Controls, thread_flag) == CONTROL_THREAD_FLAG &&
              offsetof(Controls, returns) == CONTROL_RETURNS);

/// Comes before the bytes of each write in the buffer of output.
struct QueuedWrite {
  std::int64_t position = 0;  ///< Negative for the file's own offset.
  std::uint64_t size = 0;
};
static_assert(sizeof(QueuedWrite) == AREA_ENTRY_HEAD);

/// Leads the call that has just returned to `after_call` through its routine from now on. False
/// unless that is known code of glibc's, which may be changed.
bool plant(AddressSpace& memory, Shortcut shortcut, VirtualAddress after_call);
/// Takes away the jumps and the area.
void uproot(AddressSpace& memory);
/// Takes a thread that has had an exception in a routine back to the jump.
void restart_routine(AddressSpace& memory, cpu::Registers& regs);

}  // namespace twinvm::process
