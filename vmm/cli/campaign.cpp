#include "cli/commands.h"

namespace twinvm::cli {

void add_campaign(Command /*twinvm*/) {}

}  // namespace twinvm::cli
