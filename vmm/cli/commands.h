#pragma once

#include "cli/command_line.h"

namespace twinvm::cli {

// Each declares a subcommand, in the file of its name.

void add_boot(Command twinvm);
void add_exec(Command twinvm);
void add_ctl(Command twinvm);
void add_doctor(Command twinvm);
void add_nested(Command twinvm);

}  // namespace twinvm::cli
