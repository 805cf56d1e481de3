#pragma once

#include <optional>

#include "cli/command_line.h"

namespace twinvm::cli {

// Each declares a subcommand.

void add_boot(Command twinvm);
void add_exec(Command twinvm);
void add_resume(Command twinvm);
void add_standby(Command twinvm);
void add_replay(Command twinvm);
void add_campaign(Command twinvm);
void add_ctl(Command twinvm);
void add_group(Command twinvm);
void add_doctor(Command twinvm);
void add_nested(Command twinvm);
void add_manual(CommandLine& line);

/// The requests that `twinvm ctl` takes.
Arguments ctl_verbs();

/// If these are arguments as libvirt gives them to QEMU, acts on them and gives the exit status.
std::optional<int> run_as_emulator(const Arguments& arguments);

}  // namespace twinvm::cli
