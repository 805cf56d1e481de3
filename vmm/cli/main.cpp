#include <malloc.h>

#include "base/bytes.h"
#include "base/error.h"
#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace twinvm;
  // Requests come and go at a great rate, and each page that went back to the host would fault
  // again.
  ::mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  ::mallopt(M_TRIM_THRESHOLD, 32 * kMiB);
  ::mallopt(M_TOP_PAD, kMiB);
  try {
    const cli::Arguments arguments{argv + 1, argv + argc};
    if (const auto status = cli::run_as_emulator(arguments)) return *status;
    cli::CommandLine line;
    cli::add_exec(line.root());
    cli::add_boot(line.root());
    cli::add_resume(line.root());
    cli::add_standby(line.root());
    cli::add_replay(line.root());
    cli::add_campaign(line.root());
    cli::add_ctl(line.root());
    cli::add_group(line.root());
    cli::add_doctor(line.root());
    cli::add_nested(line.root());
    cli::add_manual(line);
    return line.run(arguments);
  } catch (const Error& error) {
    say(error.what());
    return error.exit_status();
  } catch (const std::exception& error) {
    say(error.what());
    return status::kFailure;
  }
}
