#include "base/error.h"
#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace twinvm;
  try {
    cli::CommandLine line;
    cli::add_exec(line.root());
    cli::add_boot(line.root());
    cli::add_ctl(line.root());
    cli::add_doctor(line.root());
    cli::add_nested(line.root());
    return line.run({argv + 1, argv + argc});
  } catch (const Error& error) {
    say(error.what());
    return error.exit_status();
  } catch (const std::exception& error) {
    say(error.what());
    return status::kFailure;
  }
}
