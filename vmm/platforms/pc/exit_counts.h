#pragma once

#include <map>
#include <string>

#include "backends/cpu/exit.h"

namespace twinvm::pc {

/// How often the guest has exited, by cause.
class ExitCounts {
 public:
  /// `hooked` says that a HLT stands for a #GP.
  void count(const cpu::Exit& exit, bool hooked);

  /// One line, with the most frequent cause first.
  std::string describe() const;

  void serialize(auto& archive) { archive(counts_); }

 private:
  std::map<std::string, std::uint64_t> counts_;
};

}  // namespace twinvm::pc
