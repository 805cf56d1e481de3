#pragma once

#include "kvm/cpuid.h"

namespace twinvm::process {

/// Which instructions are rewritten. A program can read a trap, so those that KVM intercepts are
/// not.
struct Scope {
  kvm::Intercepts intercepts;
  /// As in format 1: no LSL, and no instruction that Capstone does not know leads to one.
  bool first_format = false;
  /// Every static glibc has the XSAVE of lazy binding, and runs it only for a library that is
  /// loaded by hand. That one is left to recovery.
  bool linked_statically = false;

  void serialize(auto& archive) { archive(intercepts, first_format, linked_statically); }
};

}  // namespace twinvm::process
