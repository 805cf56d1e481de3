#pragma once

#include "platforms/pc/configuration.h"

namespace twinvm::images {

// How one command is run in an image that knows nothing of TwinVM. Its script is on a disk of its
// own (see pc::CommandDisk), and the kernel's arguments have systemd, or the small image, run that.

enum class CommandInput : std::uint8_t { terminal, empty, unreadable };

struct GuestCommand {
  std::vector<std::string> words;
  std::vector<pc::SharedFolder> shares;
  CommandInput input = CommandInput::empty;
  bool to_terminal = false;  ///< Lines then end as a terminal needs them to.
};

Bytes make_command_disk(const GuestCommand& command);

/// `disk` is that one's place among the disks.
std::string command_arguments(std::size_t disk);

}  // namespace twinvm::images
