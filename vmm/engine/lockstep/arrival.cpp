#include "engine/lockstep/arrival.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/usage.h"
#include "engine/rendezvous/target_finder.h"

namespace twinvm {
namespace {

std::vector<WrongPage> wrong_pages(Side& side, const Image& image, const Snapshot& staged) {
  constexpr std::size_t kEnoughToLearnFrom = 8;
  std::vector<WrongPage> pages;
  for (const PageNumber number : side.sums.compare(staged.pages, kEnoughToLearnFrom)) {
    const auto copy = std::ranges::lower_bound(staged.pages, number, {}, &StoredPage::number);
    const bool changed = copy != staged.pages.end() && copy->number == number;
    pages.push_back({number, (changed ? *copy : image.page(number)).bytes()});
  }
  return pages;
}

}  // namespace

Checksum arrive(Side& side, Shared& shared, const Snapshot& staged, Target* target,
                const Budget& budget, Stride* stride) {
  Replica& replica = side.replica;
  const auto check_ram = [&] { return wrong_pages(side, shared.image, staged); };
  if (target != nullptr) {
    if (replica.turn() != staged.state.turn.cpu) throw Divergence{"the turn differs"};
    const Duration began = stride != nullptr ? thread_cpu_time() : 0s;
    TargetFinder seeker{side.runner, side.decoder, *target, budget};
    try {
      seeker.seek(check_ram, [&] { shared.log.check(); });
    } catch (const Divergence&) {
      if (stride != nullptr) {
        *stride = {thread_cpu_time() - began, seeker.withdraw(),
                   target->site.window.borrowed_entry};
      }
      throw;
    }
    if (stride != nullptr) stride->ran = thread_cpu_time() - began;
    shared.telemetry.count([&](Statistics& all) { all.probe_traps += seeker.traps(); });
  } else if (!replica.settle()) {
    throw Divergence{"only one replica is within an instruction"};
  } else if (const auto pages = check_ram(); !pages.empty()) {
    throw Divergence{fmt::format("the page at {:#x} differs at a checkpoint",
                                 address_of(pages[0].number).value)};
  }

  const ReplicaState state = replica.save();
  if (const std::string what = difference(staged.state, state); !what.empty()) {
    throw Divergence{what + " differs at a checkpoint"};
  }
  return state.checksum();
}

}  // namespace twinvm
