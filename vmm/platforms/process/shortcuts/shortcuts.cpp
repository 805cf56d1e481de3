#include "platforms/process/shortcuts/shortcuts.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "platforms/process/time/clocks.h"
#include "platforms/process/tree.h"

namespace twinvm::process {
namespace {

/// Whether it might change the area, or where that is.
bool reaches_for(Call& call, Range area) {
  const auto overlaps = [&](std::size_t start, std::size_t size) {
    return call.pointer(start) < area.end &&
           area.start - std::min(area.start, call.pointer(start)) <
               std::max<std::uint64_t>(call.arg(size), 1);
  };
  switch (call.number()) {
    case SYS_mremap:
      return overlaps(0, 1) || ((call.arg<int>(3) & MREMAP_FIXED) != 0 && overlaps(4, 2));
    case SYS_mmap: return call.arg(0) != 0 && overlaps(0, 1);
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_madvise: return overlaps(0, 1);
    default: return false;
  }
}

/// Whether it has nothing to do with files, descriptors, time or other processes.
bool is_private(Call& call) {
  return call.number() == SYS_brk ||
         (call.number() == SYS_mmap &&
          (call.arg<int>(3) & (MAP_ANONYMOUS | MAP_FIXED)) == MAP_ANONYMOUS);
}

}  // namespace

void Shortcuts::before(Call& call) {
  AddressSpace& memory = call.process().memory();
  const bool gives_way =
      !memory.plantings().area.empty() && reaches_for(call, memory.plantings().area);
  end_lease();
  if (gives_way || !is_private(call)) close_files();
  if (gives_way) uproot(memory);
}

void Shortcuts::after(Call& call, const cpu::Registers& regs) {
  Process& process = call.process();
  if (!enabled || process.habits.traps || process.threads.all().size() != 1 ||
      tree_.memory.is_shared(process.memory()) || tree_.memory.frames.running_out()) {
    return;
  }
  switch (call.number()) {
    case SYS_read: note_read(call, regs); break;
    case SYS_write: note_write(call, regs, Shortcut::write); break;
    case SYS_pwrite64: note_write(call, regs, Shortcut::write_at); break;
    case SYS_clock_gettime:
      note_reading(process, regs, Shortcut::clock, call.arg<clockid_t>(0));
      break;
    case SYS_gettimeofday:
      note_reading(process, regs, Shortcut::time_of_day, CLOCK_REALTIME);
      break;
    default: break;
  }
  if (!queue_ && process.habits.writes.heat.is_hot()) open_queue(process);
}

bool Shortcuts::absorb(Process& process, cpu::Registers& regs, const Exception& exception) {
  using namespace x86::exception;
  if (exception.vector == kDebug) {
    process.habits.traps = true;
    close_files();
    return false;
  }
  AddressSpace& memory = process.memory();
  const VirtualAddress code{regs.rip};
  if (!memory.plantings().in_routine(code)) return false;
  if (exception.vector != kPageFault ||
      memory.touch(exception.address, exception.access(), code) != AddressSpace::Fault::resolved) {
    // The real call will say what is wrong with the address. With nothing open, that is no cause.
    if (!ahead_ && !queue_ && std::exchange(process.habits.limit, 0) == 0) return false;
    close_files();
  }
  restart_routine(memory, regs);
  return true;
}

void Shortcuts::close_files() {
  if (ahead_) close_reads();
  if (queue_) close_queue();
}

void Shortcuts::attend() {
  const bool overdue = queue_ && queue_->due <= monotonic_now(tree_.world);
  close_files();
  if (overdue) owner().habits.writes.heat = {};
}

Process& Shortcuts::owner() const { return *tree_.processes.at(owner_); }

Controls& Shortcuts::control() {
  return *reinterpret_cast<Controls*>(tree_.memory.ram.edit(control_, sizeof(Controls)).data());
}

const Controls& Shortcuts::seen_control() const {
  return *reinterpret_cast<const Controls*>(
      tree_.memory.ram.view(control_, sizeof(Controls)).data());
}

/// Makes `control` that of a process which is stopped. False if it has none.
bool Shortcuts::take_over(Process& process) {
  if (owner_ != process.id()) close_files();
  AddressSpace& memory = process.memory();
  const Range area = memory.plantings().area;
  if (area.empty() || memory.word(area.start + AREA_CONTROL) == nullptr) return false;
  owner_ = process.id();
  control_ = memory.place_of(area.start + AREA_CONTROL).value();
  return true;
}

}  // namespace twinvm::process
