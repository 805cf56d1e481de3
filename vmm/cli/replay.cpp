#include "cli/commands.h"

namespace twinvm::cli {

void add_replay(Command /*twinvm*/) {}

}  // namespace twinvm::cli
