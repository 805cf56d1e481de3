#include "engine/checkpoint/mirror.h"

namespace twinvm {

Mirror::Mirror(Replica& replica, ras::Health& health, std::uint64_t scrub_rate)
    : replica_(replica),
      health_(health),
      sums_(replica.memory()),
      scrubber_(replica, sums_, "leader", {image_, mutex_, health, scrub_rate}, true) {
  GuestMemory& memory = replica.memory();
  memory.set_logging(true);
  memory.take_discarded();
  sums_.cool();
  memory.used_pages().for_each([&](PageNumber number) {
    const Checksum sum = page_checksum(memory.page(number));
    if (sum == 0) return;
    sums_.set(number, sum);
    image_.put({number, sum, pool_.copy(memory.page(number))});
  });
}

void Mirror::refresh() {
  Snapshot snapshot{replica_.save(), sums_.stage(pool_)};
  sums_.close_epoch(snapshot.pages);
  const Checksum state_sum = snapshot.state.checksum();
  image_.commit(std::move(snapshot), state_sum, 0);
  image_.forget_before(1);

  const std::uint64_t passes = scrubber_.passes();
  for (const PageNumber page : scrubber_.patrol(true)) {
    health_.stop(
        ras::Part::page("leader", page), "patrol",
        fmt::format("the page at {:#x} and its mirror are both damaged", address_of(page).value));
  }
  health_.telemetry().count([&](Statistics& all) {
    ++all.checkpoints;
    all.patrol_passes += scrubber_.passes() - passes;
  });
}

}  // namespace twinvm
