#include "engine/lockstep/placement.h"

#include "base/error.h"

namespace twinvm {

void Placement::pin() {
  for (std::size_t i = 0; i < shared_.sides.size(); ++i) {
    shared_.sides[i].worker.pin(cores_[i % cores_.size()]);
  }
}

void Placement::rotate() {
  const std::ptrdiff_t count = std::ssize(shared_.sides);
  const std::ptrdiff_t by = std::ssize(cores_) >= 2 * count ? count : 1;
  std::rotate(cores_.begin(), cores_.begin() + by, cores_.end());
  pin();
}

bool Placement::blame(Role role, ras::Incident incident) {
  const auto core = [&] { return cores_[static_cast<std::size_t>(role) % cores_.size()]; };
  const unsigned bad = core();
  incident.part = ras::Part::core(bad);
  incident.detail = fmt::format("the {} was wrong", name_of(role));
  if (!shared_.health.report(incident) || cores_.size() == 1) {
    // A role can draw blame too: if both replicas were wrong, it falls on the leader. That evens
    // out when they change places, and a defective core's does not.
    const std::ptrdiff_t used = std::min(std::ssize(shared_.sides), std::ssize(cores_));
    std::rotate(cores_.begin(), cores_.begin() + 1, cores_.begin() + used);
    pin();
    return false;
  }
  const bool spare = cores_.size() > shared_.sides.size();
  *std::ranges::find(cores_, bad) = cores_.back();
  cores_.pop_back();
  give_up_core(bad);
  pin();
  std::string detail = fmt::format("core {} keeps failing, so the {} has moved to core {}", bad,
                                   name_of(role), core());
  if (!spare) {
    shared_.log.stop_spinning();
    detail += ". Replicas now share a core: that is slower, and a defect of it could go unseen";
  }
  say(detail);
  shared_.health.removed(incident.part, ras::Action::drained, detail);
  return true;
}

}  // namespace twinvm
