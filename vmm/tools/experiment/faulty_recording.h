#pragma once

#include <optional>
#include <span>

#include "tools/experiment/contents.h"
#include "tools/experiment/lab.h"

namespace twinvm::experiment {

/// Records the rest of a run that stands at `position` of the golden one, but has taken a fault. It
/// is made by a pair whose replicas both have the fault. One that hangs is cut off.
void record_faulty_run(const Golden::Contents& golden, std::uint64_t position, Replica& faulty,
                       std::span<Worker, 2> workers, const Lab::Settings& settings,
                       const state::Sink& sink);

/// The position of the exit in such a recording that first writes something else than the golden
/// run.
std::optional<std::uint64_t> first_wrong_output(const Golden::Contents& golden,
                                                std::uint64_t position, replay::Recording& faulty);

}  // namespace twinvm::experiment
