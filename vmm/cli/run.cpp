#include "cli/run.h"

#include <random>

#include "cli/signals.h"
#include "control/run_files.h"
#include "inject/injector.h"

namespace twinvm::cli {
namespace {

Outcome run_machine(const RunOptions& options, const GuestMaker& make_guest, HostWorld& host,
                    Telemetry& telemetry, control::RunFacts& facts) {
  const std::unique_ptr<Guest> guest = make_guest(host);
  inject::Injector injector{*guest,
                            telemetry,
                            {.specs = options.faults,
                             .rate = options.fault_rate,
                             .seed = facts.seed,
                             .paired = options.machine.mode == Mode::reliable,
                             .overlay = options.uses_overlay()}};
  const SignalRelay relay{host};
  const kvm::System system;
  Machine machine{system, *guest, host, telemetry, injector, options.machine};

  Outcome outcome = machine.run();
  host.finish(outcome.exit_status);
  for (const std::string& spec : injector.unspent()) {
    say(fmt::format("fault '{}' did not land: the guest ended first, or never had that place",
                    spec));
  }
  return outcome;
}

}  // namespace

int run_guest(const RunOptions& options, const GuestMaker& make_guest) {
  // First of all, so that it sees the descriptors that TwinVM was started with and no others.
  HostWorld host{{.overlay = options.uses_overlay()}};
  Telemetry telemetry;
  control::RunFiles files{telemetry, options.report, options.events};
  control::RunFacts facts{.mode = options.machine.mode,
                          .host = std::string{nested::host_name()},
                          .seed = options.seed.value_or(std::random_device{}())};
  Outcome outcome;
  try {
    outcome = run_machine(options, make_guest, host, telemetry, facts);
  } catch (const Error& error) {
    outcome = {error.exit_status(), error.what()};
  } catch (const std::exception& error) {
    outcome = {status::kFailure, error.what()};
  }

  if (!outcome.message.empty()) say(outcome.message);
  facts.exit_status = outcome.exit_status;
  facts.message = outcome.message;
  files.finish(facts);
  return outcome.exit_status;
}

int run_nested(const RunOptions& options, nested::Job job) {
  // Two replicas and a checkpoint, and room for the logs and for that host's own kernel.
  job.memory = std::max(job.memory, 3 * options.memory.value_or(0) + kGiB);
  try {
    return nested::relaunch(std::move(job));
  } catch (const std::exception& error) {
    say(error.what());
    Telemetry telemetry;
    control::RunFacts facts{.mode = options.machine.mode, .host = "nested"};
    facts.exit_status = status::kFailure;
    facts.message = error.what();
    control::RunFiles{telemetry, options.report, {}}.finish(facts);
    return status::kFailure;
  }
}

}  // namespace twinvm::cli
