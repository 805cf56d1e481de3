#pragma once

#include "backends/cpu/cpuid.h"

namespace twinvm::process {

/// Which instructions are rewritten. A program can read a trap, so those that are intercepted are
/// not.
struct Scope {
  cpu::Intercepts intercepts;
  /// As in format 1: no LSL, and no instruction that Capstone does not know leads to one.
  bool first_format = false;
  /// Every static glibc has the XSAVE of lazy binding, and runs it only for a library that is
  /// loaded by hand. That one is left to recovery.
  bool linked_statically = false;
  /// FNSTENV, FNSAVE and FXSAVE too, which are otherwise left to recovery. It is for a run that is
  /// traced or replayed from anywhere, as neither gives the address that they store.
  bool x87_stores = false;

  /// Every static glibc has an XGETBV too, and nothing else in it may need rewriting. The host's
  /// answer is the same on all cores, and libraries use only what CPUID offers as well.
  bool has_xgetbv() const {
    return !first_format && !intercepts.xgetbv && !(linked_statically && intercepts.cpuid);
  }

  void serialize(auto& archive) {
    archive(intercepts, first_format, linked_statically, x87_stores);
  }
};

}  // namespace twinvm::process
