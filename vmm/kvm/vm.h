#pragma once

#include <cstdint>
#include <span>

#include "base/address.h"
#include "base/fd.h"
#include "kvm/system.h"

namespace twinvm::kvm {

/// Host memory that the guest sees at a physical address.
struct Slot {
  std::uint32_t number = 0;
  PhysicalAddress start;
  ByteSpan memory;
};

/// A virtual machine with no devices in the kernel.
class Vm {
 public:
  explicit Vm(const System& system);

  /// Adds a slot, or turns the dirty log of an existing one on or off.
  void map(const Slot& slot, bool log_writes);

  /// Removes a slot. KVM then forgets every translation that it has cached, for all slots.
  void unmap(const Slot& slot);

  /// Reads a slot's dirty log. Its pages stay dirty and writable until they are protected.
  void read_dirty_log(const Slot& slot, std::span<std::uint64_t> bitmap);

  /// Cleans the pages in `bitmap`, so that the next write to each is logged again.
  void protect(const Slot& slot, std::span<std::uint64_t> bitmap);

  /// Makes RDMSR and WRMSR exit, except for the registers that a CpuState holds. Otherwise KVM
  /// answers from clocks, and from state that no checkpoint covers.
  void divert_msrs();

  const System& system() const { return system_; }
  const Fd& fd() const { return fd_; }

 private:
  const System& system_;
  Fd fd_;
};

}  // namespace twinvm::kvm
