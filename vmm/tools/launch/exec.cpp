#include "tools/launch/exec.h"

#include <unistd.h>

#include "base/cores.h"
#include "platforms/process/program.h"
#include "tools/launch/run.h"

namespace twinvm::launch {

int exec(ExecOptions options) {
  // Every processor adds to start-up and to each checkpoint, used or not.
  constexpr std::size_t kMostByDefault = 8;
  if (options.program.empty())
    fail("a program is missing: twinvm exec [options] -- PROGRAM [ARG...]");

  if (options.run.choose_host(false)) return run_nested(options.run);

  process::Invocation invocation{
      .arguments = options.program,
      .cpus = options.run.cpus.value_or(std::min(usable_cores().size(), kMostByDefault)),
      .memory = options.run.memory,
      .shortcuts = options.run.machine.speedups.shortcuts && options.run.gdb.empty()};
  for (char** entry = environ; *entry != nullptr; ++entry)
    invocation.environment.emplace_back(*entry);
  return run_guest(options.run, [&](HostWorld& /*host*/) { return make_program(invocation); });
}

}  // namespace twinvm::launch
