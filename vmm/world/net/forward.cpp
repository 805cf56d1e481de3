#include "world/net/forward.h"

#include <arpa/inet.h>

#include <charconv>
#include <string>

#include "base/error.h"

namespace twinvm::net {

Forward parse_forward(std::string_view text) {
  const auto refuse = [&](std::string_view reason) {
    fail("cannot forward '{}': {}; write [ADDRESS:]HOSTPORT:GUESTPORT, as in 8080:80", text,
         reason);
  };
  std::string_view rest = text;
  const auto take_port = [&] {
    const std::size_t colon = rest.rfind(':');
    const std::string_view digits = rest.substr(colon + 1);
    rest = rest.substr(0, colon == std::string_view::npos ? 0 : colon);
    std::uint16_t port = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), port).ptr;
    if (end != digits.end() || port == 0) refuse("it needs two ports from 1 to 65535");
    return port;
  };

  Forward forward;
  forward.guest_port = take_port();
  forward.host_port = take_port();
  if (!rest.empty() && ::inet_pton(AF_INET, std::string{rest}.c_str(), &forward.address) != 1) {
    refuse("the address is not a numeric IPv4 one");
  }
  return forward;
}

}  // namespace twinvm::net
