#include "engine/lockstep/shared.h"

#include <fmt/format.h>

namespace twinvm {

Instant Side::tend(bool pristine) {
  const Instant next_strike = disturb();
  take_errors(pristine);
  for (const PageNumber page : scrubber.patrol(pristine)) diverge(page, "changed by itself");
  return std::min(next_strike, scrubber.due());
}

void Side::before_running() {
  phases_.check();
  // A lost page holds zeros, which two replicas that have both lost it would agree on.
  if (replica().memory().poison().is_mirrored()) take_errors(false);
}

void Side::take_errors(bool pristine) {
  for (const PageNumber page : scrubber.take_errors(pristine)) diverge(page, "was lost");
}

void Side::diverge(PageNumber page, std::string_view how) const {
  throw Divergence{
      fmt::format("the {}'s page at {:#x} {}", name_of(role()), address_of(page).value, how),
      Divergence::Kind::latent};
}

bool Shared::enter(Phase phase) {
  if (!phases.move(phase)) return false;
  nudge();
  return true;
}

void Shared::nudge() {
  for (Side& each : sides) each.worker.alarm().kick();
  host.interrupt_wait();
  log.interrupt();
}

void Shared::on_each(const std::function<void(Side&)>& job, std::size_t count) {
  std::vector<std::future<void>> jobs;
  for (Side& each : sides) {
    if (jobs.size() < count) jobs.push_back(each.worker.start([&] { job(each); }));
  }
  join(jobs);
}

}  // namespace twinvm
