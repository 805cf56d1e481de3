#include "tools/launch/standing_by.h"

#include "standby/host/kill_timer.h"
#include "standby/host/network.h"
#include "standby/host/shared_folder.h"
#include "tools/launch/run.h"
#include "world/shadow/host_caster.h"

namespace twinvm::launch {
namespace {

constexpr Duration kDefaultStandbyTimeout = 2s;

}  // namespace

struct StandbyOption::Parts {
  Parts(const RunOptions& options, standby::Terms terms, HostWorld& host, Telemetry& its_telemetry)
      : addresses(standby::parse_addresses(options.standby)),
        folder(options.shared),
        caster(host),
        telemetry(its_telemetry),
        primary({standby::dialler(folder.key()), folder, fence, caster, telemetry,
                 options.standby_timeout.value_or(kDefaultStandbyTimeout * host_patience())},
                std::move(terms)),
        standing(options.standing),
        live(standing == nullptr) {
    if (standing != nullptr) shadow.emplace(host, standing->devices);
  }

  const Arguments addresses;
  standby::SharedFolder folder;
  standby::KillTimer fence;
  world::HostCaster caster;
  Telemetry& telemetry;
  standby::Primary primary;
  Standing* const standing;
  std::optional<world::HostShadow> shadow;
  std::atomic<bool> live;
};

StandbyOption::StandbyOption(const RunOptions& options, const Guest& guest, cpu::System& system,
                             HostWorld& host, Telemetry& telemetry, Machine::Settings& settings) {
  if (options.shared.empty()) {
    if (!options.standby.empty() || options.standby_timeout)
      fail("a standby needs --shared DIR, a folder that both hosts see");
    return;
  }
  if (options.standing != nullptr) {
    try {
      system.imitate(options.standing->processor);
    } catch (const Error& error) {
      options.standing->receiver.stop(error.what());
      throw;
    }
  }
  parts_ = std::make_unique<Parts>(
      options,
      standby::Terms{state::origin_of(guest, system), options.uses_overlay(), options.allow_switch,
                     options.network, options.forwards},
      host, telemetry);
  settings.outlet = &parts_->primary;
  if (options.standing == nullptr) return;
  standby::Receiver& receiver = options.standing->receiver;
  settings.feed = &receiver.feed();
  settings.load = std::bind_front(&standby::Receiver::load, &receiver);
}

StandbyOption::~StandbyOption() = default;

Outcome StandbyOption::run(Machine& machine, const std::function<void()>& on_live,
                           const std::function<Outcome()>& run_machine,
                           const std::function<Outcome(Outcome)>& finish) {
  if (!parts_ || parts_->live) on_live();
  if (!parts_) return finish(run_machine());
  Parts& parts = *parts_;
  if (parts.live) return parts.primary.run(machine, parts.addresses, run_machine, finish);

  standby::Receiver& receiver = parts.standing->receiver;
  receiver.begin({parts.shadow.value(), parts.telemetry, [&] {
                    machine.request_log(false);
                    on_live();
                    parts.live = true;
                  }});
  try {
    Outcome outcome = parts.primary.run(machine, {}, run_machine, finish);

    receiver.stop("the guest has ended");
    return outcome;
  } catch (const std::exception& error) {
    receiver.stop(error.what());
    throw;
  }
}

void StandbyOption::offer(control::Subject& subject) {
  if (!parts_) return;
  Parts& parts = *parts_;
  subject.use_standby = [&parts](const std::string& list, bool migrates) {
    if (!parts.live) fail("this is a standby, and has not taken over");
    Arguments addresses = standby::parse_addresses({list});
    return migrates ? parts.primary.migrate(std::move(addresses))
                    : parts.primary.attach(std::move(addresses));
  };
  subject.standby_status = [&parts] {
    return control::Json{{"role", parts.live ? "primary" : "standby"},
                         {"standby", parts.primary.protector()}};
  };
}

bool StandbyOption::intercept(int signal, bool ends) {
  if (!parts_ || parts_->live) return false;
  return !ends || parts_->standing->receiver.leave(Error{"", status::kSignalBase + signal});
}

void refuse_standby_in_nested_host(const RunOptions& options) {
  if (options.shared.empty()) return;
  fail(
      "this guest needs the nested host, which has no network to another host, so it cannot have "
      "or be a standby. To try "
      "one, start both from one `twinvm nested -- COMMAND`");
}

}  // namespace twinvm::launch
