#pragma once

#include <optional>

#include "tools/campaign/runner.h"
#include "tools/experiment/lab.h"

namespace twinvm::campaign {

/// What the jobs of one run have in common.
struct Equipment {
  Mode mode = Mode::reliable;
  std::optional<unsigned> jobs;  ///< As many as the cores allow, if unset.
  bool prunes = true;
  unsigned patience = 1;
  experiment::Judge judge;

  unsigned job_count() const;
  experiment::Lab::Settings settings_of(unsigned job) const;
};

/// Jobs that each have a Lab, and run only the experiments whose outcomes cannot be inferred. The
/// store's first golden run must be the sampler's. It is given the sources that faults are placed
/// in.
Workshop make_laboratory(experiment::Sampler& sampler, Store& store, const Equipment& equipment);

}  // namespace twinvm::campaign
