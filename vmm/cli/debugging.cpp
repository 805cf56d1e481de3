#include "cli/debugging.h"

namespace twinvm::cli {

void add_debugger(const RunOptions& options, Guest& /*guest*/, Host& /*host*/,
                  Machine::Settings& /*settings*/) {
  if (!options.gdb.empty()) fail("--gdb is not implemented");
}

std::shared_ptr<void> hand_over_debugger(const RunOptions& /*options*/, nested::Job& /*job*/) {
  return nullptr;
}

}  // namespace twinvm::cli
