#pragma once

#include <string>

#include "base/fd.h"

namespace twinvm::net {

/// Attaches to an existing tap device. Each read or write is one Ethernet frame. Throws an Error
/// that says how to make the device if it is missing or not ours.
Fd open_tap(const std::string& name);

/// How many bytes come before each frame of a tap that another program opened. Throws an Error if
/// it is no tap.
std::size_t header_size_of(const Fd& tap);

}  // namespace twinvm::net
