// The steps of Recovery that rewrite an instruction of the guest.

#include <algorithm>
#include <bit>

#include "engine/lockstep/recovery.h"

namespace twinvm {

void Recovery::try_cures(bool singly) {
  // A trap on bytes that are not an instruction can spoil a run before it meets the real one.
  constexpr std::size_t kMostRuns = 24;
  const std::span all{suspects_};
  if (!singly) {
    try_cure(all.first(std::ranges::count_if(all, &Suspect::likely)));
    return;
  }
  for (std::size_t i = 0; i < std::min(all.size(), kMostRuns); ++i) {
    if (try_cure(all.subspan(i, 1))) return;
  }
}

bool Recovery::try_cure(std::span<const Suspect> suspects) {
  if (suspects.empty()) return false;
  Side& leader = *sides_[0];
  std::optional<Cure> cure;
  leader.worker.start([&] { cure = prove(leader, shared_.script, suspects, throwaway_time()); })
      .get();
  roll_back(false);
  if (!cure) return false;

  const auto position = shared_.script.begin() + static_cast<std::ptrdiff_t>(cure->script_index);
  shared_.script.insert(position, {.body = cure->rewrite, .confirmed = true});
  shared_.cured.insert(cure->address);
  note_rewrite(x86::name_of(cure->kind), cure->address);
  return true;
}

/// Such a divergence comes now and then, not at every try. But one alone is more likely a fault,
/// and where faults are frequent the search must not be.
bool Recovery::suspects_state_stores() {
  return has_used_x87(sides_[0]->replica) && ++rollbacks_with_x87_ > 1 &&
         std::has_single_bit(rollbacks_with_x87_);
}

void Recovery::trap_state_stores(std::vector<StateStore> stores) {
  if (std::ranges::any_of(shared_.script, &Record::given)) return;
  std::erase_if(stores, [&](const StateStore& store) {
    return std::ranges::count(shared_.state_stores, store.physical, &StateStore::physical) != 0;
  });
  const auto first_run = [&](std::span<const StateStore> trapped) {
    Side& leader = *sides_[0];
    std::optional<VirtualAddress> address;
    leader.worker.start([&] { address = prove(leader, shared_.script, trapped, throwaway_time()); })
        .get();
    roll_back(false);
    return address;
  };
  while (!stores.empty()) {
    const auto address = first_run(stores);
    const auto store =
        address ? std::ranges::find(stores, *address, &StateStore::address) : stores.end();
    // Again alone, since a trap on other bytes may have led there.
    if (store == stores.end() || first_run({&*store, 1}) != address) return;
    shared_.state_stores.push_back(*store);
    note_rewrite(x86::name_of(store->kind), store->address);
    rollbacks_with_x87_ = 1;
    stores.erase(store);
  }
}

Duration Recovery::throwaway_time() const {
  return (4 * shared_.pace.epoch() + 10ms) * shared_.pace.patience();
}

void Recovery::note_rewrite(std::string_view instruction, VirtualAddress address) {
  shared_.pace.on_cure();
  shared_.telemetry.count([](Statistics& all) { ++all.instructions_rewritten; });
  shared_.telemetry.emit({Event::Kind::rewrite,
                          {{"instruction", std::string{instruction}},
                           {"address", fmt::format("{:#x}", address.value)}}});
}

}  // namespace twinvm
