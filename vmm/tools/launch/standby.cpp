#include "tools/launch/standby.h"

#include "base/cores.h"
#include "base/finally.h"
#include "platforms/pc/guest.h"
#include "standby/host/network.h"
#include "standby/host/shared_folder.h"
#include "tools/launch/boot.h"
#include "tools/launch/raw_terminal.h"
#include "tools/launch/resume.h"
#include "tools/launch/run.h"
#include "tools/launch/standing_by.h"
#include "world/net/mac.h"

namespace twinvm::launch {
namespace {

void check_standby_options(const StandbyOptions& options) {
  const RunOptions& run = options.run;
  if (run.shared.empty() || options.listen.empty())
    fail("usage: twinvm standby --shared DIR --listen HOST:PORT [options]");
  for (const auto& [given, name] : std::initializer_list<std::pair<bool, const char*>>{
           {run.memory.has_value(), "--memory"},
           {run.cpus.has_value(), "--cpus"},
           {run.cpu.has_value(), "--cpu"},
           {run.overlay, "--overlay"},
           {!run.standby.empty(), "--standby"},
           {!run.checkpoint_dir.empty(), "--checkpoint-dir"},
           {!run.record.empty(), "--record"},
           {!run.gdb.empty(), "--gdb"},
           {run.machine.paused, "--paused"}}) {
    if (given) fail("a standby cannot be given {}", name);
  }
}

/// What the user has not chosen for this host is as on the primary.
void accept_terms(RunOptions& options, const standby::Terms& terms) {
  if (!options.mode_given)
    options.machine.mode = usable_cores().size() > 1 ? Mode::reliable : Mode::performance;
  options.allow_switch = options.allow_switch || terms.allow_switch;
  recall_network(options, terms.network, terms.forwards);
  if (options.uses_overlay() && !terms.overlay)
    fail("faults in performance mode need an overlay, which the primary's guest does not have");
  options.overlay = terms.overlay;
  if (options.choose_host(terms.origin.booted, terms.origin.processor))
    refuse_standby_in_nested_host(options);
}

}  // namespace

int stand_by(StandbyOptions options) {
  fill_standard_descriptors();
  check_standby_options(options);
  RunOptions& run = options.run;
  standby::SharedFolder folder{run.shared};
  standby::Receiver receiver{folder};
  const standby::Listener listener{standby::parse_addresses(options.listen), folder.key(),
                                   std::bind_front(&standby::Receiver::serve, &receiver)};
  say(fmt::format("waiting for a primary on {}", fmt::join(options.listen, ",")));

  std::optional<net::Backend> network;
  std::optional<RawTerminal> terminal;
  Standing standing{receiver};
  standby::Terms terms;
  std::unique_ptr<Guest> guest;
  try {
    terms = receiver.await_terms();
    accept_terms(run, terms);
    guest = state::revive(terms.origin);
    standing.processor = terms.origin.processor;
    run.standing = &standing;
    terms = {};
  } catch (const std::exception& error) {
    receiver.stop(error.what());
    // This ends as any other failed run does, with a message and a report.
    return run_guest(run, [](HostWorld& /*host*/) -> std::unique_ptr<Guest> { throw; });
  }

  const Finally hang_up{[&] { receiver.stop("it could not start"); }};
  return run_guest(run, [&](HostWorld& host) {
    if (const auto* pc = dynamic_cast<const pc::PcGuest*>(guest.get())) {
      standing.devices = [&, mac = pc->configuration().mac](const world::SavedWorld& saved,
                                                            bool disks) {
        if (disks) return adopt_devices(saved, {}, host);
        if (Fd frames = open_network(run, network)) {
          net::announce(frames, mac);
          host.adopt(std::move(frames));
        }
        terminal.emplace();
      };
    }
    return std::move(guest);
  });
}

}  // namespace twinvm::launch
