#pragma once

#include <optional>
#include <string>

#include "base/fd.h"

namespace twinvm::gdb {

/// A TCP port on this machine's loopback.
struct Port {
  std::string host;  ///< In numbers.
  std::uint16_t number = 0;

  /// As gdb's `target remote` takes it.
  std::string name() const;
  Fd listen() const;
};

/// Reads PORT or HOST:PORT, and gives nothing for what must be a path. Throws an Error for any host
/// but this one's loopback, as whoever connects is in control of the guest.
std::optional<Port> parse_port(std::string_view address);

}  // namespace twinvm::gdb
