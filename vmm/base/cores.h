#pragma once

#include <vector>

namespace twinvm {

/// The host cores that this process may use, best first for a pair of replicas: the one that it is
/// on, which the host chose as free, and then those that share no hardware thread with earlier
/// ones.
std::vector<unsigned> usable_cores();

}  // namespace twinvm
