#include "simulation/judge.h"
#include <fmt/format.h>

namespace twinvm::simulation {

std::vector<Traffic> plain_run(Dice& dice, ToyGuest& guest) {
  const ToySystem system{dice, {.instruction = 1ns}};
  ToyWorld world{dice, guest, {}, nullptr};
  Replica replica{system, guest};
  replica.connect(world);
  replica.platform().load();
  for (replica.schedule(); !replica.platform().outcome();) {
    if (replica.turn()) {
      replica.handle(replica.vcpu().run());
    } else if (world.wait(replica.platform().wakeup(), kNever)) {
      replica.attend();
    }
  }
  if (replica.platform().outcome()->exit_status != 0) violated("the toy program is wrong");
  return world.traffic;
}

Judge::Judge(const Plan& plan, Marks& marks, bool verbose, bool is_standby)
    : plan_(plan), marks_(marks), verbose_(verbose), is_standby_(is_standby) {
  tally.listener = std::bind_front(&Judge::tell, this);
}

void Judge::tell(const std::string& line) const {
  const Duration time = host().now().time_since_epoch() - Scheduler::kStart;
  if (verbose_)
    fmt::print("{:12.3f} ms  {}{}\n", 1e3 * to_seconds(time), is_standby_ ? "    standby: " : "",
               line);
}

void Judge::observe(const Event& event) {
  std::string line{name_of(event.kind)};
  for (const auto& [key, value] : event.fields) {
    const std::string text = std::visit([](const auto& it) { return fmt::to_string(it); }, value);
    line += fmt::format(" {}={}", key, text);
    for (const std::string_view telling :
         {"cause", "outvoted", "replica", "mode", "instruction", "action", "detector", "state"}) {
      if (key == telling) ++marks_[fmt::format("{} {}: {}", name_of(event.kind), key, text)];
    }
  }
  host().trace = checksum(bytes_of_text(line), host().trace);
  tell(line);
  if (event.kind == Event::Kind::divergence && tally.landed == 0 && !plan_.unstable &&
      plan_.faults.bad_core != Faults::BadCore::steady) {
    violated("the replicas diverged with no fault: " + line);
  }
  if (event.kind != Event::Kind::rollback) return;
  streak_ = std::get<std::int64_t>(event.fields.at("attempt"));
  if (streak_ == 1) landed_before_streak_ = tally.landed;
  if (event.fields.at("replayed_records") != Event::Value{0}) ++marks_["rollback with a replay"];
}

void Judge::excuse(std::string_view message) {
  constexpr unsigned kStorm = 70, kStormOnAStandby = 10;
  const auto says = [&](std::string_view words) { return message.find(words) != message.npos; };
  if (says("every copy of the page") && tally.image_bits > 1) {
    ++marks_["end: page lost"];
  } else if (says("an answer that the guest") && tally.lasting_damage) {
    ++marks_["end: answer lost"];
  } else if (says("times in a row") && streak_ >= (is_standby_ ? kStormOnAStandby : kStorm) &&
             tally.landed >= landed_before_streak_ + streak_ / 2) {
    ++marks_["end: storm"];
  } else if (says("times in a row") && is_standby_ && plan_.unstable && plan_.switches) {
    // Its primary has run that instruction in performance mode, where nothing rewrites it.
    ++marks_["end: cannot follow"];
  } else if (says("cannot interrupt") && tally.stalls > 2) {
    ++marks_["end: stalls in a row"];
  } else {
    violated(fmt::format("the engine gave up: {}", message));
  }
}

}  // namespace twinvm::simulation
