#include "simulation/troubles.h"

#include <fmt/format.h>

namespace twinvm::simulation {

StandbyPlan::StandbyPlan(Dice& dice)
    : timeout(dice.one_of<Duration>({500ms, 2s})),
      delay(dice.one_of<Duration>({20us, 1ms, 10ms})),
      paths(dice.one_of({1U, 1U, 2U})),
      attaches_late(dice.chance(0.3)),
      migrates(dice.chance(0.2)),
      standby_checks(dice.chance(0.7)) {
  using enum Trouble::Kind;
  for (unsigned left = dice.one_of({0, 1, 1, 2, 2, 3}); left > 0; --left) {
    const bool in_takeover = !troubles.empty() && dice.chance(0.5);
    troubles.push_back({dice.one_of({crash, crash, freeze, freeze, partition, dead_path,
                                     damaged_frame, slow_storage}),
                        dice.chance(in_takeover ? 0.4 : 0.7) ? Party::primary : Party::standby,
                        dice.spread(timeout / 4, timeout * 4),
                        dice.below(in_takeover ? 6 : dice.one_of({100, 300, 1000})), in_takeover});
  }
}

bool Troubles::step(Party party, bool of_takeover) {
  if (site(party).is_dead()) return false;
  if (next_ < plan_.troubles.size()) {
    const StandbyPlan::Trouble& trouble = plan_.troubles[next_];
    if ((of_takeover || !trouble.in_takeover) && steps_++ == trouble.steps) {
      ++next_;
      steps_ = 0;
      strike(trouble);
    }
  }
  // This is where a host stands still if it has been frozen just now.
  host().sleep(0s);
  return !site(party).is_dead();
}

void Troubles::strike(const StandbyPlan::Trouble& trouble) {
  using enum StandbyPlan::Trouble::Kind;
  const Instant end = host().now() + trouble.length;
  const auto tell = [&](const std::string& what) {
    listener_(what + (trouble.in_takeover ? " in a takeover" : ""));
  };
  const std::string victim = trouble.victim == Party::primary ? "primary" : "standby";
  switch (trouble.kind) {
    case crash: site(trouble.victim).crash(); return tell(victim + " crashes");
    case freeze: site(trouble.victim).freeze(trouble.length); return tell(victim + " freezes");
    case partition:
      for (Path& path : paths) path.dark_until.fill(end);
      return tell("partition");
    case dead_path:
      paths[0].dark_until.at(static_cast<std::size_t>(trouble.victim)) = end;
      return tell("path dead one way");
    case damaged_frame: paths[0].damages = true; return tell("frame damaged");
    case slow_storage: arbiter_answers = end; return tell("storage slow");
  }
}

}  // namespace twinvm::simulation
