#pragma once

#include <vector>

namespace twinvm {

/// The host cores that this process may use, best first for a pair of replicas: the one that it is
/// on, which the host chose as free, and then those that share no hardware thread with earlier
/// ones.
std::vector<unsigned> usable_cores();

/// Takes a core out of those. Threads that are running keep the cores that they have.
void give_up_core(unsigned core);

}  // namespace twinvm
