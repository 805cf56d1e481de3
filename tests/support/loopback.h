#pragma once

#include <cstdint>
#include <string>

#include "base/clock.h"
#include "base/fd.h"

namespace twinvm::test {

/// A socket of a type such as SOCK_STREAM on a free port of 127.0.0.1. A stream one listens.
Fd bind_loopback(int type);
std::uint16_t port_of(const Fd& socket);

/// A TCP port of 127.0.0.1 that was free a moment ago.
std::uint16_t free_port();
/// Keeps a TCP port for a server that sets SO_REUSEADDR, so that nobody else is given it.
Fd reserve_port();

Fd connect_loopback(std::uint16_t port);

/// One read. Empty at the end, or if nothing comes in time.
std::string receive(const Fd& from, Duration patience = 60s);

}  // namespace twinvm::test
