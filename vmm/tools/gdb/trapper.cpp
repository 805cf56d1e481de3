#include "tools/gdb/trapper.h"

#include <list>

#include "engine/rendezvous/patch.h"

namespace twinvm::gdb {

void Trapper::aim(const Addresses& stops, bool step) {
  stops_ = stops;
  successors_ = {};
  spared_.reset();
  stepping_ = false;
  if (stops.empty() && !step) return;

  const auto here = inferior_.trap_place(rip());
  stepping_ = step || (here && places_of(stops).contains(*here));
  if (!stepping_) return;
  spared_ = here;
  const cpu::Vcpu& vcpu = replica().vcpu();
  successors_ = successors(decoder_, vcpu.regs(), vcpu.special(),
                           [this](VirtualAddress address, std::size_t size) {
                             return inferior_.read(inferior_.running(), address, size);
                           });
}

std::set<PhysicalAddress> Trapper::places_of(const Addresses& addresses) const {
  std::set<PhysicalAddress> places;
  for (const VirtualAddress address : addresses) {
    if (const auto place = inferior_.trap_place(address)) places.insert(*place);
  }
  return places;
}

process::Range Trapper::hit(const Ranges& ranges) const {
  for (const process::Range range : soft_stop_ == trace::Arrival::watch ? ranges : Ranges{}) {
    if (!(range & soft_->about_to_write).empty()) return range & soft_->about_to_write;
  }
  return {};
}

cpu::Exit Trapper::run_watched(Instant until) {
  if (!soft_) soft_.emplace(replica().hardware().system());
  const std::optional<trace::Arrival> before = std::exchange(soft_stop_, std::nullopt);
  const auto stop = soft_->run(replica(), {.until = until,
                                           .target = target_,
                                           .may_be_there = !before,
                                           .watched = watched_,
                                           .watches_first = before != trace::Arrival::watch});
  if (const auto* exit = std::get_if<cpu::Exit>(&stop)) return *exit;
  if (std::get<trace::Arrival>(stop) == trace::Arrival::time) return cpu::Kicked{};
  soft_stop_ = std::get<trace::Arrival>(stop);
  if (soft_stop_ == trace::Arrival::target) throw NearTarget{};
  throw Caught{};
}

cpu::Exit Trapper::run(Instant until) {
  constexpr std::uint8_t kHalt = 0xf4;
  constexpr Duration kMoment = 1ms;

  std::set<PhysicalAddress> places = places_of(stops_);
  if (spared_) places.erase(*spared_);
  places.merge(places_of(successors_.addresses));
  std::list<Patch> traps;
  for (const PhysicalAddress place : places)
    traps.emplace_back(replica().memory(), place, bytes_of(kHalt));

  if (!is_watching()) forget_stop();
  cpu::Exit exit = is_watching() ? run_watched(until) : Runner::run(until);
  while (kicked(exit) && inferior_.exiting()) exit = Runner::run(Clock::now() + kMoment);
  const auto trapped = [&](VirtualAddress address) {
    const auto place = inferior_.trap_place(address);
    return place && places.contains(*place);
  };
  if (places.empty() || !inferior_.undo_trap(exit, trapped)) return exit;
  replica().vcpu().settle();
  throw Caught{};
}

}  // namespace twinvm::gdb
