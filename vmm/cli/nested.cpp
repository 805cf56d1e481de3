#include "backends/nested/host.h"
#include "base/child.h"
#include "base/error.h"
#include "base/units.h"
#include "cli/commands.h"

namespace twinvm::cli {
namespace {

int run_command(const nested::Job& job) {
  if (job.arguments.empty()) fail("a command is missing: twinvm nested -- COMMAND [ARG...]");
  if (nested::inside()) return shell_status(Child{{.arguments = job.arguments}}.wait());
  return nested::run(job);
}

}  // namespace

void add_nested(Command twinvm) {
  const auto job = std::make_shared<nested::Job>();
  Command command = twinvm.subcommand("nested", "Run any command in the nested host");
  command.option("--memory", "SIZE", "The nested host's RAM (default 4G)",
                 [job](const std::string& text) { job->memory = parse_size(text); });
  command.rest("COMMAND", "The command and its arguments, best after --", job->arguments);
  command.action([job] { return run_command(*job); });

  twinvm.subcommand("nested-agent", "").action([]() -> int { nested::agent(); });
}

}  // namespace twinvm::cli
