#include "cli/commands.h"

namespace twinvm::cli {

void add_resume(Command /*twinvm*/) {}

}  // namespace twinvm::cli
