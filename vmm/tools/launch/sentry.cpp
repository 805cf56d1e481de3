#include "tools/launch/sentry.h"

#include "platforms/pc/guest.h"

namespace twinvm::launch {
namespace {

using pc::WatchdogAction;

ras::Part whole_guest() { return {ras::Part::Kind::guest}; }

}  // namespace

Sentry::Sentry(const Guest& guest, Machine& machine, HostWorld& host, ras::Health& health,
               bool may_roll_back)
    : devices_(guest.devices()),
      machine_(machine),
      host_(host),
      health_(health),
      may_roll_back_(may_roll_back) {
  if (const auto* pc = dynamic_cast<const pc::PcGuest*>(&guest)) {
    action_ = pc->configuration().monitoring.watchdog;
  }
}

void Sentry::on_alert(const Request& alert) {
  const auto [kind, device, count, address] = alert.args;
  switch (static_cast<Alert>(kind)) {
    case Alert::watchdog_fed: return on_fed();
    case Alert::watchdog_expired: return on_expired();
    case Alert::dma_fault:
      // The device stays in service: a malformed queue has stopped it already, until it is reset.
      health_.report({ras::Part::device(devices_.at(device)), ras::Severity::recoverable, "dma",
                      ras::Action::blocked,
                      fmt::format("an access at {:#x}", static_cast<std::uint64_t>(address)),
                      static_cast<std::uint64_t>(count)});
  }
}

/// A state is one to go back to only if the guest was still alive after it.
void Sentry::on_fed() {
  constexpr Duration kLeastBetween = 250ms;
  constexpr unsigned kWellAfter = 10;
  std::unique_lock lock{mutex_};
  if (!may_roll_back_ || asking_) return;
  if (fallback_.accept()) {
    accepted_at_ = proposed_at_;
    if (++accepted_since_ >= kWellAfter) rollbacks_ = 0;
  }
  if (Clock::now() < asked_ + kLeastBetween) return;
  asking_ = true;
  lock.unlock();
  machine_.visit([this](const Still& still) {
    const std::scoped_lock held{mutex_};
    fallback_.propose(still);
    proposed_at_ = host_.written_to_disks();
    asked_ = Clock::now();
    asking_ = false;
  });
}

void Sentry::on_expired() {
  switch (action_) {
    case WatchdogAction::none:
    case WatchdogAction::report: return report(ras::Action::logged);
    case WatchdogAction::reset: return reset({});
    case WatchdogAction::dump:
      health_.stop(whole_guest(), "watchdog", "the guest hangs: its watchdog has run out");
    case WatchdogAction::rollback:
      machine_.replace([this](const Still& still) { roll_back(still.replica); });
  }
}

void Sentry::roll_back(Replica& replica) {
  constexpr unsigned kMostRollbacks = 3;
  const std::scoped_lock lock{mutex_};
  if (!accepted_at_) return reset("there is no state to go back to");
  if (accepted_at_ != host_.written_to_disks())
    return reset("it has written to a disk since it was well");
  if (rollbacks_ == kMostRollbacks) return reset("going back has not helped");
  if (!fallback_.restore(replica)) return reset("the state to go back to is damaged");
  ++rollbacks_;
  accepted_since_ = 0;
  host_.post({OutsideEvent::Kind::feed_watchdog});
  report(ras::Action::rolled_back);
}

void Sentry::reset(const std::string& detail) {
  accepted_at_.reset();
  fallback_.withdraw();
  rollbacks_ = 0;
  report(ras::Action::reset, detail);
  host_.post({OutsideEvent::Kind::reset});
}

void Sentry::report(ras::Action action, const std::string& detail) {
  health_.report({whole_guest(), ras::Severity::recoverable, "watchdog", action, detail});
}

}  // namespace twinvm::launch
