// How Recovery turns an unstable instruction into a trap.
#include <fmt/format.h>

#include "engine/lockstep/recovery.h"

namespace twinvm {

/// A trap on bytes that are not an instruction can spoil a run before it meets the real one. So
/// after the likely ones together, some are tried alone: the more, the longer it has been stuck.
bool Recovery::rewrite_unstable(const Case& affair) {
  constexpr unsigned kFew = 6;
  const std::span all{suspects_};
  if (rewrite(affair, all.first(std::ranges::count_if(all, &Suspect::likely)), 0, false))
    return true;
  const std::size_t alone = std::min<std::size_t>(all.size(), in_a_row_ > kFew ? in_a_row_ : 0);
  for (std::size_t i = 0; i < alone; ++i) {
    if (rewrite(affair, all.subspan(i, 1), 0, false)) return true;
  }
  return false;
}

/// What the script confirms may hold an x87 pointer, which a trap cannot give. Then the trap can
/// only come after it.
bool Recovery::rewrite_x87_stores(const Case& affair, std::span<const Suspect> stores) {
  bool any = false;
  while (rewrite(affair, stores, 0, true) || rewrite(affair, stores, shared_.script.size(), true)) {
    any = true;
    rollbacks_with_x87_ = 1;
  }
  return any;
}

/// Puts a trap on the first suspect that is run. If it `checks`, the script must still play.
bool Recovery::rewrite(const Case& affair, std::span<const Suspect> suspects, std::size_t from,
                       bool checks) {
  Script& script = shared_.script;
  // A checkpoint in the script holds the code as it was, and so will those that are fed.
  if (suspects.empty() || shared_.feed != nullptr ||
      std::ranges::any_of(script, &Record::is_checkpoint))
    return false;
  const auto on_leader = [this](const std::function<void(Side&)>& job) {
    shared_.on_each(job, 1);
    roll_back(Depth::written);
  };
  std::optional<Proof> proof;
  const Duration more = affair.step ? affair.step->leader_time : shared_.pace.epoch();
  on_leader([&](Side&) { proof = prove(shared_, suspects, from, more); });
  const auto culprit = std::ranges::find_if(suspects, [&](const Suspect& suspect) {
    return proof && suspect.physical - proof->rewrite.address < proof->rewrite.trap.size();
  });
  if (culprit == suspects.end()) return false;
  has_rewritten_ = true;
  // Again, and alone: a trap on other bytes may have led there, or a fault.
  on_leader([&](Side&) { proof = prove(shared_, {&*culprit, 1}, from, more); });
  if (!proof) return false;

  const auto step = static_cast<std::ptrdiff_t>(proof->step);
  script.insert(script.begin() + step, {.body = proof->rewrite, .confirmed = true});
  shared_.rewritten.insert(proof->address);
  bool plays = true;
  if (checks) {
    on_leader([&](Side& side) {
      plays = Rehearsal{side, side, shared_, script.size(), nullptr}.run() ==
              Rehearsal::Result::made_all;
    });
  }
  if (!plays) {
    script.erase(script.begin() + step);
    return false;
  }
  if (shared_.outlet != nullptr) shared_.outlet->break_off();
  shared_.pace.on_rewrite();
  in_all_ = 0;
  shared_.telemetry.count([](Statistics& all) { ++all.instructions_rewritten; });
  shared_.telemetry.emit({Event::Kind::rewrite,
                          {{"instruction", std::string{proof->name}},
                           {"address", fmt::format("{:#x}", proof->address.value)}}});
  return true;
}

}  // namespace twinvm
