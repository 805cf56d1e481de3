#pragma once

#include "cli/run.h"

namespace twinvm::cli {

struct BootOptions {
  RunOptions run;
  std::string kernel;
  std::string initrd;
  std::string append;
  Arguments disks;
  std::string network;
  Arguments forwards;
  std::string mac;
  bool no_reboot = false;
  bool count_exits = false;
};

int boot(const BootOptions& options);

/// Opens and checks all that the guest needs, apart from a network. The result can be called once.
GuestMaker prepare_pc(const BootOptions& options, Fd frames = {});

}  // namespace twinvm::cli
