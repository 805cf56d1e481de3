#pragma once

#include "engine/lockstep/shared.h"
#include "engine/rendezvous/budget.h"

namespace twinvm {

/// Brings a replica to a checkpoint that the leader has staged, and compares all of its state.
/// Returns the checksum of that. Throws a Divergence, and then describes in `stride`, if there is
/// one, from where the replica can run on.
Checksum arrive(Side& side, Shared& shared, const Snapshot& staged, Target* target,
                const Budget& budget, Stride* stride = nullptr);

}  // namespace twinvm
