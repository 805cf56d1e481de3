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

cpu::Exit Trapper::run(Instant until) {
  constexpr std::uint8_t kHalt = 0xf4;
  constexpr Duration kMoment = 1ms;

  std::set<PhysicalAddress> places = places_of(stops_);
  if (spared_) places.erase(*spared_);
  places.merge(places_of(successors_.addresses));
  std::list<Patch> traps;
  for (const PhysicalAddress place : places)
    traps.emplace_back(replica().memory(), place, bytes_of(kHalt));

  cpu::Exit exit = Runner::run(until);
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
