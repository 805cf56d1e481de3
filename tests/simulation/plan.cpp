#include "simulation/plan.h"

#include "engine/lockstep/pace.h"

namespace twinvm::simulation {
namespace {

Faults::Plan draw_faults(Dice& dice, unsigned cores) {
  using enum Faults::Kind;
  Faults::Plan plan{.replicas = dice.chance(0.25) ? 3U : 2U, .cpus = dice.chance(0.25) ? 2U : 1U};
  if (dice.chance(0.2)) return plan;
  for (const auto& [kind, chance] : {std::pair{reg, 0.8},
                                     {memory, 0.7},
                                     {image, 0.25},
                                     {image_burst, 0.02},
                                     {lost_page, 0.15},
                                     {stall, 0.04},
                                     {reply, 0.1},
                                     {lasting_reply, 0.01}}) {
    if (dice.chance(chance)) plan.kinds.push_back(kind);
  }
  plan.gap = dice.spread(100us, 30ms);
  plan.count = dice.one_of({1, 10, 70, 70, 300});
  if (cores > 1 && dice.chance(0.08)) plan.bad_core = Faults::BadCore::erratic;
  // It takes other cores to get away from one that is always wrong in the same way.
  if (cores >= 2 * plan.replicas && dice.chance(0.1)) plan.bad_core = Faults::BadCore::steady;
  return plan;
}

}  // namespace

Plan::Plan(Dice& dice) {
  terminates = dice.chance(0.06);
  host = {.switches = dice.one_of({0.02, 0.1, 0.5}),
          .cores = dice.one_of({1U, 2U, 2U, 3U, 4U, 6U})};
  // A host that stands still would be to blame for a late end.
  if (!terminates && dice.chance(0.5)) {
    host.stalls = dice.one_of({0.0005, 0.003, 0.02});
    host.longest_stall = dice.one_of<Duration>({1ms, 10ms, 50ms});
    host.stolen = host.stalls < 0.01 && dice.chance(0.3) ? 0.3 : 0;
  }
  speed = {.instruction = dice.spread(2us, 30us),
           .latest_kick = dice.one_of<Duration>({0us, 50us, 2ms}),
           .stray_kicks = dice.one_of({0.0, 0.05})};
  speed.probe_instruction = speed.instruction / 20;
  if (host.stolen == 0 && dice.chance(0.15)) slowness = dice.between(2, 6);
  world = {dice.one_of({0.0, 0.5}), dice.one_of({0.0, 0.2}), dice.one_of({0.0, 0.3}),
           dice.one_of<Duration>({0ms, 1ms, 20ms})};
  faults = draw_faults(dice, host.cores);
  unstable = faults.count != 0 && dice.chance(0.06);
  tick = dice.one_of<Duration>({0ms, 0ms, 1ms, 10ms});

  between_orders = dice.spread(2ms, 100ms);
  records = dice.chance(terminates ? 0.4 : 0.1);
  switches = !records && dice.chance(0.3);
  pauses = dice.chance(0.2);
  saves = !records && dice.chance(0.25);
  crashes = saves && !terminates ? dice.below(3) : 0;
  machine = {.mode = switches && dice.chance(0.3) ? Mode::performance : Mode::reliable,
             .interval =
                 dice.one_of<Duration>({1ms, 5ms, 20ms, 20ms, 100ms, kAutoInterval, kAutoInterval}),
             .replicas = faults.replicas,
             .scrub_rate = dice.one_of<std::uint64_t>({0, 16 * kMiB}),
             .mirror = dice.chance(0.3),
             .grace = dice.one_of<Duration>({0ms, 2ms, Machine::Settings{}.grace}),
             .speedups = {.waypoints = dice.chance(0.7), .lending = dice.chance(0.7)},
             .most_staged = dice.one_of<std::size_t>({0, kPageSize, kMiB}),
             .self_test = false};
  if (!terminates && !records && dice.chance(0.25)) standby.emplace(dice);
}

}  // namespace twinvm::simulation
