#include "tools/control/group.h"

#include <memory>

#include "cli/commands.h"

namespace twinvm::cli {

void add_group(Command twinvm) {
  const auto options = std::make_shared<control::GroupOptions>();
  Command group = twinvm.subcommand("group", "Act on guests that talk to each other");
  Command checkpoint = group.subcommand("checkpoint", "Save them all as of one moment, or none");
  checkpoint.option("--via", "COMMAND",
                    "What runs a command on a HOST that follows it (default ssh)", options->via);
  checkpoint.rest("SOCKET", "Each guest's --qmp, as PATH or HOST:PATH", options->sockets);
  checkpoint.action([options] {
    control::checkpoint_group(*options);
    return 0;
  });
  group.subcommand("relay", "").action(control::relay_to_member);
}

}  // namespace twinvm::cli
