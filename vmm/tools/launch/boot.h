#pragma once

#include "platforms/pc/configuration.h"
#include "tools/launch/run.h"
#include "world/net/backend.h"

namespace twinvm::launch {

struct BootOptions {
  RunOptions run;
  std::string kernel;
  std::string initrd;
  std::string append;
  Arguments disks;
  std::string cloud_init;
  Arguments ssh_keys;
  Arguments shares;
  Arguments command;
  std::string mac;
  pc::WatchdogAction watchdog = pc::WatchdogAction::none;
  bool no_reboot = false;
  bool count_exits = false;
  bool at_link_address = false;
};

int boot(BootOptions options);

/// Opens and checks all that the guest needs, apart from a network. The result can be called once.
GuestMaker prepare_pc(const BootOptions& options, Fd frames = {});

// What a resumed guest needs too.

/// The card's end of the network, if there is to be one. In the nested host it was made outside.
Fd open_network(const RunOptions& options, std::optional<net::Backend>& owner);
nested::Job job_with_network(Fd frames);

/// Otherwise a disk could take the place of a closed one, and have messages written to it.
void fill_standard_descriptors();

}  // namespace twinvm::launch
