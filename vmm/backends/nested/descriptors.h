#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/nested/protocol.h"
#include "base/fd.h"

namespace twinvm::nested {

/// Says how each descriptor that a child would inherit is to reach the nested host. A pipe or
/// socket above stderr that can be read is left out unless an argument names it, as /dev/fd/63
/// does: reading ahead would take what may be meant for another process.
std::vector<Descriptor> describe_inherited(const std::vector<std::string>& arguments);

Descriptor describe_handover(const std::string& name, const Fd& fd);

/// For one that was sent over a socket.
Descriptor describe_enclosed(const Fd& fd);

}  // namespace twinvm::nested
