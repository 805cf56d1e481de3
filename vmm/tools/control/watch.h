#pragma once

#include "tools/control/client.h"

namespace twinvm::control {

/// Shows a guest's figures until it ends: a live view on a terminal, otherwise JSON lines.
int watch(Client& client, bool terminal);

}  // namespace twinvm::control
