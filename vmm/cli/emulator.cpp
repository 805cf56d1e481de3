#include "cli/commands.h"

namespace twinvm::cli {

std::optional<int> run_as_emulator(const Arguments& /*arguments*/) { return std::nullopt; }

}  // namespace twinvm::cli
