#include "engine/lockstep/placement.h"

#include "base/cores.h"

namespace twinvm {

void Placement::pin() {
  for (std::size_t i = 0; i < sides_.size(); ++i) {
    sides_[i]->core = cores_[i % cores_.size()];
    sides_[i]->worker.pin(sides_[i]->core);
  }
}

void Placement::rotate() {
  const std::size_t by = cores_.size() >= 2 * sides_.size() ? sides_.size() : 1;
  std::rotate(cores_.begin(), cores_.begin() + static_cast<std::ptrdiff_t>(by), cores_.end());
  pin();
}

void Placement::blame(const Side& side, ras::Incident incident) {
  const unsigned bad = side.core;
  incident.part = ras::Part::core(bad);
  if (!shared_.health.report(incident) || cores_.size() == 1) {
    // A role can draw blame too: if both replicas were wrong, it falls on the leader. That evens
    // out when they change places, and a defective core's does not.
    const auto used = static_cast<std::ptrdiff_t>(std::min(sides_.size(), cores_.size()));
    std::rotate(cores_.begin(), cores_.begin() + 1, cores_.begin() + used);
    return pin();
  }

  const bool spare = cores_.size() > sides_.size();
  *std::ranges::find(cores_, bad) = cores_.back();
  cores_.pop_back();
  give_up_core(bad);
  pin();
  std::string detail = fmt::format("core {} keeps failing, so the {} has moved to core {}", bad,
                                   name_of(side.runner.role()), side.core);
  if (!spare) {
    shared_.log.stop_spinning();
    detail += ". Replicas now share a core: that is slower, and a defect of it could go unseen";
  }
  say(detail);
  shared_.health.removed(incident.part, ras::Action::drained, detail);
}

}  // namespace twinvm
