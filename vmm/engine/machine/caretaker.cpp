#include "engine/machine/caretaker.h"

#include "engine/checkpoint/capture.h"

namespace twinvm {

void Caretaker::take_errors(std::deque<Worker>& workers) {
  PageSet lost;
  for (const Poison& poison : replica_.memory().poison().take()) {
    // Several processors may have met the same page.
    if (lost.contains(poison.page)) continue;
    if (poison.error == MemoryError::action_required) lost.insert(poison.page);
    if (mirror_ && mirror_->scrubber.absorb(poison, false)) continue;
    unsigned cpu = replica_.hardware().cpu_count() - 1;
    while (cpu > 0 && workers[cpu].thread() != poison.thread) --cpu;
    pass_on(poison, cpu);
  }
}

void Caretaker::refresh_mirror() {
  if (!mirrors_ || replica_.platform().outcome()) return;
  const bool is_new = !mirror_;
  Mirror& mirror = is_new ? mirror_.emplace(replica_, health_, scrub_rate_) : *mirror_;
  Snapshot snapshot = capture({replica_}, mirror.sums, mirror.pool);
  if (is_new) mirror.sums.watch();
  const Checksum state_sum = snapshot.state.checksum();
  mirror.image.commit(std::move(snapshot), state_sum, 0);
  mirror.image.forget_before(1);
  health_.telemetry().count([](Statistics& all) { ++all.checkpoints; });
  for (const PageNumber page : mirror.scrubber.patrol(true)) {
    health_.stop(
        ras::Part::page("leader", page), "patrol",
        fmt::format("the page at {:#x} and its mirror are both damaged", address_of(page).value));
  }
  mirror.scrubber.count_passes(mirror.scrubber.passes());
}

void Caretaker::pass_on(const Poison& poison, unsigned cpu) {
  const ras::Part part = ras::Part::page("leader", poison.page);
  const bool corrected = poison.error == MemoryError::corrected;
  const bool told = poison.error != MemoryError::fatal &&
                    replica_.platform().pass_on(cpu, poison.page, poison.error);
  if (!told && !corrected) {
    replica_.memory().wipe(poison.page);
    health_.stop(
        part, "machine_check",
        fmt::format("a memory error has destroyed the page at {:#x}, and {}",
                    address_of(poison.page).value,
                    poison.error == MemoryError::fatal ? "a processor has used it"
                                                       : "the guest cannot live with that"));
  }
  const bool worn_out =
      health_.report({part, corrected ? ras::Severity::corrected : ras::Severity::recoverable,
                      "machine_check", told ? ras::Action::passed_on : ras::Action::logged});
  if (worn_out && corrected && replica_.memory().retire(poison.page)) {
    health_.removed(part, ras::Action::retired, "it has new backing");
  }
}

}  // namespace twinvm
