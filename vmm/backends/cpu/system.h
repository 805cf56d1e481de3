#pragma once

// The processor interface: a System makes machines (vm.h), which have processors (vcpu.h). A back
// end implements the three, and nothing that uses them knows which one it has.

#include <memory>
#include <optional>
#include <string>

#include "backends/cpu/xsave_layout.h"

namespace twinvm::cpu {

class Vm;

/// Why a back end cannot run a guest, in words for the user. Empty if it can.
using Obstacle = std::optional<std::string>;

/// A back end, and what every machine made from it has in common.
class System {
 public:
  System(const System&) = delete;
  System& operator=(const System&) = delete;
  virtual ~System() = default;

  /// The processor that guests see.
  const Cpuid& cpuid() const { return cpuid_; }
  const XsaveLayout& xsave_layout() const { return xsave_layout_; }

  // Call one of these before making any machine. They throw an Error that names the features that
  // this host lacks.

  /// Chooses the processor of a new guest.
  virtual void choose(Level level, bool booted) = 0;

  /// Makes it the processor which a saved guest has seen.
  virtual void imitate(const Cpuid& processor) = 0;

  /// A machine whose RAM will lie below `limit`, a multiple of a huge page.
  virtual std::unique_ptr<Vm> make_vm(std::uint64_t limit, unsigned cpus) const = 0;

  /// The width of this host's physical addresses, whichever processor it imitates.
  virtual unsigned address_bits() const { return cpuid_.address_bits(); }

  /// Says why a flip in a control register would mean nothing, if it would not.
  virtual Obstacle obstacle_to_control_faults() const { return std::nullopt; }

 protected:
  System() = default;

  void adopt(Cpuid processor);

  /// The same, or an Error if it has features that `offered` lacks.
  void adopt(Cpuid processor, const Cpuid& offered);

 private:
  Cpuid cpuid_;
  XsaveLayout xsave_layout_{cpuid_};
};

}  // namespace twinvm::cpu
