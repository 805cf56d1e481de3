#include "base/error.h"
#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace twinvm;
  try {
    const cli::Arguments arguments{argv + 1, argv + argc};
    if (const auto status = cli::run_as_emulator(arguments)) return *status;
    cli::CommandLine line;
    cli::add_exec(line.root());
    cli::add_boot(line.root());
    cli::add_resume(line.root());
    cli::add_replay(line.root());
    cli::add_campaign(line.root());
    cli::add_ctl(line.root());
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
