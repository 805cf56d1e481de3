#include "world/net/mac.h"

#include <netinet/ether.h>

#include "base/error.h"

namespace twinvm::net {

std::array<std::uint8_t, 6> parse_mac(const std::string& text) {
  constexpr std::size_t kLength = 17;
  constexpr std::uint8_t kGroupBit = 1;
  ether_addr address{};
  // The library ignores whatever follows an address.
  if (text.size() != kLength || ::ether_aton_r(text.c_str(), &address) == nullptr) {
    fail("'{}' is not an address such as 52:54:00:12:34:56", text);
  }
  if ((address.ether_addr_octet[0] & kGroupBit) != 0) fail("{} is a multicast address", text);
  return std::to_array(address.ether_addr_octet);
}

}  // namespace twinvm::net
