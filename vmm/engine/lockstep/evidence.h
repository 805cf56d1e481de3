#pragma once

#include <string>

#include "engine/lockstep/shared.h"

namespace twinvm {

/// How two stopped replicas differ, for a person to read: their registers, the code that each was
/// running, and their pages. `disputed` is the leader's step that the follower could not match.
std::string describe_differences(Side& leader, Side& follower, const Record* disputed);

}  // namespace twinvm
