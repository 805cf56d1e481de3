#pragma once

#include <optional>

#include "backends/x86/emitter.h"
#include "engine/rendezvous/target.h"
#include "engine/replica/replica.h"

namespace twinvm {

/// Replaces bytes of guest RAM while it lives. It sets no log bit, and leaves no trace.
class Patch {
 public:
  Patch(GuestMemory& memory, PhysicalAddress address, ByteView bytes);
  Patch(const Patch&) = delete;
  Patch& operator=(const Patch&) = delete;
  ~Patch();

  /// False if the guest has written over it. The guest's bytes then stay.
  bool in_place() const { return same_bytes(place_, bytes_); }

 private:
  ByteSpan place_;
  Bytes bytes_;
  Bytes original_;
};

/// The jump that leads from a site to code in the probe.
Bytes jump_from(const Site& site, VirtualAddress to);

/// The probe's pages, at the addresses that a window gives them.
class ProbeSpace {
 public:
  /// A kernel that walks its own tables can see a borrowed entry. Finding a site and seeking it
  /// therefore use different tables, or both replicas could go wrong alike.
  enum class Use { finding, seeking };

  ProbeSpace(Replica& replica, const ProbeWindow& window, bool user, Use use);

  VirtualAddress code() const { return address(GuestMemory::ProbePage::code); }
  x86::Emitter emitter() const { return x86::Emitter{code(), window_.width}; }
  VirtualAddress data() const { return address(GuestMemory::ProbePage::data); }
  /// A store to this word exits.
  VirtualAddress trap(unsigned number = 0) const;
  bool contains(VirtualAddress address) const { return address - window_.base < kHugePageSize; }

  /// Which trap an exit came from, if any.
  std::optional<unsigned> trap_of(const cpu::Exit& exit) const;

  void load(ByteView code) const;
  ByteSpan data_bytes() const { return replica_.memory().probe_page(GuestMemory::ProbePage::data); }

  /// A borrowed directory entry is guest RAM, so it must be unmapped for a comparison.
  void map();
  void unmap() { entry_.reset(); }

  /// Whether the borrowed entry leads to the probe, whoever put it there.
  bool is_mapped() const;

 private:
  PhysicalAddress table() const;
  VirtualAddress address(GuestMemory::ProbePage page) const;

  Replica& replica_;
  ProbeWindow window_;
  bool user_;
  Use use_;
  std::optional<Patch> entry_;
};

inline bool in_user_mode(const cpu::SpecialRegisters& special) { return special.ss.dpl == 3; }

}  // namespace twinvm
