#pragma once

#include "tools/control/commands.h"

namespace twinvm::libvirt {

/// The QMP commands by which libvirt learns what an emulator can do.
control::Commands capability_commands();

/// A command that gives the same answer whatever its arguments.
control::Command constant(control::Json value);

}  // namespace twinvm::libvirt
