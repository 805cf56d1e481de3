#include "engine/lockstep/shared.h"

#include <fmt/format.h>

namespace twinvm {

Instant Side::tend(bool pristine) {
  const auto diverge = [this](PageNumber page, std::string_view how) {
    throw Divergence{
        fmt::format("the {}'s page at {:#x} {}", name_of(role()), address_of(page).value, how),
        Divergence::Kind::latent};
  };
  const Instant next_strike = disturb();
  for (const PageNumber page : scrubber.take_errors(pristine)) diverge(page, "was lost");
  for (const PageNumber page : scrubber.patrol(pristine)) diverge(page, "changed by itself");
  return std::min(next_strike, scrubber.due());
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
