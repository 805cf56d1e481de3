#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <string_view>

namespace twinvm::net {

/// A TCP port of the host that leads to one of the guest.
struct Forward {
  in_addr address{htonl(INADDR_LOOPBACK)};
  std::uint16_t host_port = 0;
  std::uint16_t guest_port = 0;
};

/// "[ADDRESS:]HOSTPORT:GUESTPORT". Throws an Error that quotes the text.
Forward parse_forward(std::string_view text);

}  // namespace twinvm::net
