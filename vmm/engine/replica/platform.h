#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "backends/cpu/exit.h"
#include "backends/x86/decoder.h"
#include "engine/replica/hardware.h"
#include "world/world.h"

namespace twinvm {

/// How a guest ended.
struct Outcome {
  int exit_status = 0;
  std::string message;  ///< For the user, if there is something to explain.

  void serialize(auto& archive) { archive(exit_status, message); }
};

/// Two MiB of virtual addresses at which the probe's page table can stand, near some code.
struct ProbeWindow {
  VirtualAddress base;
  /// An empty page-directory entry that the engine fills for the moment. Without one, the platform
  /// keeps the window mapped, and no instruction there can fault without an exit.
  std::optional<PhysicalAddress> borrowed_entry;
  /// Of the code. At 32 bits its segments are flat.
  x86::CodeWidth width = x86::CodeWidth::bits64;

  /// Code that can have no site, as a start and an end. Only the search for one needs this.
  std::array<std::pair<VirtualAddress, VirtualAddress>, 2> barred{};

  bool bars(VirtualAddress address) const {
    return std::ranges::any_of(barred, [&](const auto& range) {
      return range.first <= address && address < range.second;
    });
  }
};

/// A word of RAM that says how far a lease goes, and the value that makes its last use an exit.
struct LeaseGate {
  PhysicalAddress address;
  std::uint64_t closed = 0;
};

/// One of the processes of a guest that has such.
struct Occupant {
  std::int64_t id = 0;
  std::string program;  ///< The last name in its path.

  /// Whether a user means it by this id or program.
  bool answers_to(std::string_view name) const {
    return name == program || name == std::to_string(id);
  }
  void serialize(auto& archive) { archive(id, program); }
};

/// The code that serves one replica's exits: system calls for a program, devices for a kernel.
///
/// A platform is a deterministic function of its state, its Hardware and the World's replies. It
/// makes no host call, and it does not know the mode. Its replica may be the faulty one, so nothing
/// that it reads from the guest can be trusted.
///
/// Calls never overlap, but other processors may be running. So a call touches the registers of the
/// processor that it is given and of no other.
class Platform {
 public:
  virtual ~Platform() = default;

  /// Puts the guest into RAM and sets up the processors. Only the first replica loads: any other
  /// starts from a copy.
  virtual void load() = 0;

  virtual void handle(unsigned cpu, const cpu::Exit& exit) = 0;

  /// The registers of a processor that has just exited by an OUT, if the platform can give them in
  /// a form that is the same on every back end.
  virtual std::optional<cpu::Registers> registers_at_exit(unsigned /*cpu*/) const { return {}; }

  /// Takes in time, OutsideEvents and ready handles. Called at some point after `wakeup` is due,
  /// and sometimes when it is not. Touches no processor.
  virtual void attend() = 0;
  virtual Wakeup wakeup() const = 0;

  /// Delivers whatever waits for a stopped processor and it can take now: an interrupt, a signal, a
  /// thread. Returns whether it has anything to run. The processor may have stopped anywhere.
  virtual bool prepare(unsigned cpu) = 0;

  /// Whether `prepare` has something for this processor, now or once it can take it. The engine
  /// then wakes or stops it.
  virtual bool has_pending(unsigned cpu) const = 0;

  /// Whether the processor has anything to run as things stand.
  virtual bool busy(unsigned cpu) const = 0;

  /// The process that a processor is running, if the platform knows of processes.
  virtual std::optional<Occupant> occupant(unsigned /*cpu*/) const { return {}; }

  /// Says, with all processors stopped, whether what follows may have to be repeated. While it need
  /// not, the guest may be given cheaper clocks, and `save` is not called.
  virtual void set_repeatable(bool /*repeatable*/) {}

  /// Tells the guest, with all processors stopped, of an error that has no remedy. It is not fatal,
  /// and `cpu` met it. False if the guest cannot be told, or could not live with it.
  virtual bool pass_on(unsigned /*cpu*/, PageNumber /*page*/, MemoryError /*error*/) {
    return false;
  }

  /// Whether this signal from outside would end the guest here and now, with nothing left to do.
  virtual bool dies_at_once_of(int /*signal*/) const { return false; }

  /// Set once the guest has ended.
  virtual const std::optional<Outcome>& outcome() const = 0;

  /// All state outside Hardware. `restore` also adds the banks of RAM that the state uses.
  virtual Bytes save() const = 0;
  virtual void restore(ByteView state) = 0;

  /// State that an earlier release stored behaves as it did then, so that its recording replays.
  /// This ends that, for a guest that goes on live.
  virtual void upgrade() {}

  /// The engine is about to put a trap over an unstable instruction there.
  virtual void note_trap(PhysicalAddress /*address*/, ByteView /*trap*/) {}

  /// The guest's instruction that was no valid one, if that is why the processor has just exited.
  virtual std::optional<VirtualAddress> invalid_instruction(unsigned /*cpu*/) const { return {}; }

  /// The engine has replaced these pages with all processors stopped. Drops the translations that
  /// could be stale because of it.
  virtual void pages_replaced(std::span<const PageNumber> pages) = 0;

  /// A window within 2 GiB of `site`, or nothing if a rendezvous cannot be there.
  virtual std::optional<ProbeWindow> probe_window(unsigned cpu, VirtualAddress site) const = 0;
  /// Whether the code there, and the tables that lead to it and to its window, change only in
  /// exits.
  virtual bool is_fixed_code(unsigned /*cpu*/, VirtualAddress /*site*/) const { return false; }

  // ---- A lease lets the guest use something without an exit, such as a reading of the clock. It
  // is ended without a rendezvous, by limiting it to what has been used so far. For the guest that
  // is as if this had been the limit from the start of the stretch.

  /// On the World's clock. kNever if nothing is left of it.
  virtual Instant lease_end() const { return kNever; }
  /// Nothing if the processor is in the middle of one, and must first run a little further.
  virtual std::optional<std::uint32_t> uses_of_lease(unsigned /*cpu*/) const { return {}; }
  /// The replica may be anywhere in the stretch before that many uses are over.
  virtual void limit_lease(std::uint32_t /*uses*/) {}

  /// Set while a lease lets the guest do what no probe may see, such as changing address spaces.
  /// There is then no `probe_window`, and a probe is planted only at the last use.
  virtual std::optional<LeaseGate> lease_gate() const { return {}; }

  /// If a processor has exited at the closed gate, sets it back to try that use again.
  virtual bool step_back_from_gate(unsigned /*cpu*/, const cpu::Exit& /*exit*/) { return false; }
};

/// A part of a guest's address space that holds one thing.
struct Area {
  VirtualAddress start;
  std::uint64_t size = 0;
  std::string name;          ///< A file's path, "[heap]", "[stack]", "[anonymous]" or "[kernel]".
  std::uint64_t offset = 0;  ///< Of its start in the file.

  void serialize(auto& archive) { archive(start, size, name, offset); }
};

struct Symbol {
  std::string name;
  VirtualAddress address;
};

/// What to run: makes the platform of each replica.
class Guest {
 public:
  virtual ~Guest() = default;

  virtual Shape shape() const = 0;

  /// Whether it is a whole machine, with a power button and a reset line.
  virtual bool booted() const { return false; }

  /// The names of its devices, by their place on the bus.
  virtual std::vector<std::string> devices() const { return {}; }

  virtual std::unique_ptr<Platform> make_platform(Hardware& hardware, World& world) = 0;

  /// Where a symbol is in the guest that runs on `platform`, one of this Guest's own, as `cpu` sees
  /// it.
  virtual std::optional<VirtualAddress> locate(const Platform& platform, unsigned cpu,
                                               std::string_view symbol) = 0;

  /// What that guest has mapped, as far as is known.
  virtual std::vector<Area> areas(const Platform& /*platform*/, unsigned /*cpu*/) const {
    return {};
  }

  /// Symbols that are in none of those files, such as a kernel's.
  virtual std::vector<Symbol> symbols() const { return {}; }

  /// What it takes to make this Guest again. Empty if it is never saved.
  virtual Bytes description() const { return {}; }
};

}  // namespace twinvm
