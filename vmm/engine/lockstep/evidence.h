#pragma once

#include <string>

#include "engine/replica/runner.h"

namespace twinvm {

/// How two stopped replicas differ, for a person to read: their registers, the code that each was
/// running, and their pages. `logged` are the leader's registers at the step in dispute.
std::string describe_differences(Runner& leader, Runner& follower,
                                 const std::optional<cpu::Registers>& logged);

}  // namespace twinvm
