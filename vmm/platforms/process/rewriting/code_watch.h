#pragma once

#include <set>

#include "base/address.h"
#include "platforms/process/rewriting/scope.h"

namespace twinvm::process {

/// Says when an address space's code is rewritten. Until `begin`, that is as in format 1.
///
/// A page of a file keeps its own bytes until it is first run, so that a program which checks its
/// code sees no trap in the parts that it only carries along.
///
/// A page of generated code is guarded against writes once it has run, and is looked at again after
/// one. That costs two exits, so it ends once many writes in a row have brought nothing to rewrite.
class CodeWatch {
 public:
  /// For a new program.
  void begin(const Scope& scope) {
    scope_ = scope;
    renew_guards();
  }

  const Scope& scope() const { return scope_; }

  /// The pages of files whose traps are still to be planted.
  std::set<VirtualAddress>& waiting() { return waiting_; }
  const std::set<VirtualAddress>& waiting() const { return waiting_; }

  bool guards() const { return guards_ != 0; }
  void renew_guards() { guards_ = scope_.first_format ? 0 : kGuards; }

  /// After a write to a page that has run. Returns whether it is to be looked at again.
  bool spend_guard() { return guards_ != 0 && --guards_ != 0; }

  void serialize(auto& archive) { archive(scope_, waiting_, guards_); }

 private:
  static constexpr unsigned kGuards = 128;

  Scope scope_{.first_format = true};
  std::set<VirtualAddress> waiting_;
  unsigned guards_ = 0;
};

}  // namespace twinvm::process
