#pragma once

#include <string>

#include "engine/replica/replica.h"

namespace twinvm::launch {

/// After a fatal error: writes the core file that --core asks for, and a report beside it. Returns
/// what to add to the message. It throws nothing.
std::string leave_core(std::string path, Replica& wreck, const Guest& guest,
                       const std::string& message, const std::string& evidence);

}  // namespace twinvm::launch
