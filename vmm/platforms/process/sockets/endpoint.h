#pragma once

#include <netinet/in.h>

#include "base/bytes.h"

namespace twinvm::process {

/// An address of IPv4 or IPv6 with its port. One of IPv4 is mapped into IPv6.
struct Endpoint {
  std::array<std::uint8_t, sizeof(in6_addr)> host{};
  std::uint16_t port = 0;
  std::uint32_t scope = 0;

  /// Throws a Refusal if it is too short or of another family.
  static Endpoint parse(int domain, ByteView address);
  static Endpoint any(int domain);
  Bytes address(int domain) const;

  bool is_v4() const;
  bool is_any() const;
  bool is_loopback() const;
  /// The same port at 127.0.0.1 or ::1.
  Endpoint on_loopback() const;
};

}  // namespace twinvm::process
