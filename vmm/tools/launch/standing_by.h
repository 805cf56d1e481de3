#pragma once

#include "standby/primary.h"
#include "standby/receiver.h"
#include "tools/control/commands.h"
#include "tools/launch/options.h"
#include "world/shadow/host_shadow.h"

namespace twinvm::launch {

/// What makes a run a standby's.
struct Standing {
  standby::Receiver& receiver;
  cpu::Cpuid processor;
  world::HostShadow::Devices devices;
};

/// What --shared adds to a run, as a primary's or a standby's. One that has taken over is both.
class StandbyOption {
 public:
  /// Sets up `settings` if the option is given. It must outlive the Machine that is made from them.
  StandbyOption(const RunOptions& options, const Guest& guest, cpu::System& system, HostWorld& host,
                Telemetry& telemetry, Machine::Settings& settings);
  StandbyOption(const StandbyOption&) = delete;
  StandbyOption& operator=(const StandbyOption&) = delete;
  ~StandbyOption();

  /// Calls `run_machine`, and then `finish` with its outcome. `on_live` is called once this process
  /// serves the guest's requests.
  Outcome run(Machine& machine, const std::function<void()>& on_live,
              const std::function<Outcome()>& run_machine,
              const std::function<Outcome(Outcome)>& finish);

  /// Adds the commands of the control socket.
  void offer(control::Subject& subject);

  /// Ends a standby that has not taken over, if this signal `ends`. False for any other run.
  bool intercept(int signal, bool ends);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// Throws an Error if the options ask for a standby, which a guest in the nested host cannot have.
void refuse_standby_in_nested_host(const RunOptions& options);

}  // namespace twinvm::launch
