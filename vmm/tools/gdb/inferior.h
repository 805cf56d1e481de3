#pragma once

#include <functional>
#include <memory>

#include "engine/replica/replica.h"
#include "tools/gdb/registers.h"

namespace twinvm::gdb {

/// A program's thread, or one more than the number of a booted guest's processor.
using ThreadId = std::uint64_t;

/// A stopped guest as a debugger sees it. Looking leaves no trace.
class Inferior {
 public:
  struct Thread {
    ThreadId id = 0;
    std::string name;
  };

  virtual ~Inferior() = default;

  virtual bool booted() const = 0;
  virtual const cpu::Cpuid& processor() const = 0;
  virtual std::vector<Thread> threads() const = 0;

  /// The thread of the processor whose turn it is, which must be some processor's.
  virtual ThreadId running() const = 0;

  // The thread must be one of `threads`.

  virtual Registers registers(ThreadId thread) const = 0;
  virtual void set_registers(ThreadId thread, const Registers& registers) = 0;

  /// Up to `size` bytes, ending where the mapping does.
  virtual Bytes read(ThreadId thread, VirtualAddress address, std::size_t size) = 0;
  /// Ignores the guest's own write protection.
  [[nodiscard]] virtual bool write(ThreadId thread, VirtualAddress address, ByteView bytes) = 0;

  // ---- Only for programs

  /// The debugger sees one process, at first the one that is running. This makes it the one that
  /// runs now, if that has this id or program. Returns whether it has.
  virtual bool choose_process(std::string_view /*name*/) { return false; }
  /// Whether the thread whose turn it is belongs to that process.
  virtual bool is_running() const { return true; }
  /// Set once it has ended, if other processes go on.
  virtual std::optional<Outcome> own_end() const { return {}; }
  virtual std::optional<Occupant> process() const { return {}; }
  /// Of its page tables.
  virtual std::optional<PhysicalAddress> root() const { return {}; }

  virtual Bytes auxiliary_vector() const { return {}; }
  virtual std::string executable() const { return {}; }

  /// The signal that the guest has died of, or 0.
  virtual int fatal_signal() const { return 0; }

  // ---- Traps, for the running thread. A trap is a HLT in place of an instruction's first byte.

  /// False where a trap would reach the guest instead of the monitor.
  virtual bool may_trap(ThreadId thread, VirtualAddress address) const = 0;

  /// Where in RAM a trap for this address goes, if it can have one now.
  virtual std::optional<PhysicalAddress> trap_place(VirtualAddress address) const = 0;

  /// If the exit came from an address that is `trapped`, leaves the processor as it was just before
  /// and returns true.
  virtual bool undo_trap(const cpu::Exit& exit,
                         const std::function<bool(VirtualAddress)>& trapped) = 0;

  /// Whether a kicked processor is on its way to an exit, and no longer in the guest's own code.
  virtual bool exiting() = 0;
};

/// Gives a part of a file that a program has mapped but not touched, or as much as can be had.
using FileReader = std::function<Bytes(Handle, std::uint64_t offset, std::size_t size)>;

std::unique_ptr<Inferior> inspect(Replica& replica, FileReader read_file);

/// The same, but null for a booted guest.
std::unique_ptr<Inferior> inspect_program(Replica& replica, FileReader read_file);

}  // namespace twinvm::gdb
