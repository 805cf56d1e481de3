#include "engine/lockstep/side.h"

#include "engine/rendezvous/target.h"

namespace twinvm {

Instant Side::tend(bool pristine) {
  const auto diverge = [this](PageNumber page, std::string_view how) {
    throw Divergence{fmt::format("the {}'s page at {:#x} {}", name_of(runner.role()),
                                 address_of(page).value, how),
                     Divergence::Kind::latent};
  };
  const Instant next_strike = runner.disturb();
  for (const Poison& poison : replica.memory().poison().take()) {
    if (scrubber.absorb(poison, pristine)) continue;
    replica.memory().wipe(poison.page);
    lost.push_back(poison.page);
  }
  if (!lost.empty()) diverge(lost[0], "was lost");
  for (const PageNumber page : scrubber.patrol(pristine)) diverge(page, "changed by itself");
  return std::min(next_strike, scrubber.due());
}

void Side::give_up_poisoned_pages() {
  for (const Poison& poison : replica.memory().poison().take()) {
    if (poison.error == MemoryError::corrected) {
      scrubber.absorb(poison, false);
    } else {
      replica.memory().wipe(poison.page);
      lost.push_back(poison.page);
    }
  }
}

}  // namespace twinvm
