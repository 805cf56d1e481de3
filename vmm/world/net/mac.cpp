#include "world/net/mac.h"

#include <netinet/ether.h>
#include <netinet/if_ether.h>

#include <algorithm>
#include <thread>

#include "base/clock.h"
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

void announce(const Fd& frames, const std::array<std::uint8_t, 6>& mac) {
  // A question for the card's own address, which no host will act on.
  struct {
    ether_header header{.ether_type = htons(ETHERTYPE_REVARP)};
    ether_arp question{{htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN, sizeof(in_addr),
                        htons(ARPOP_RREQUEST)}};
    std::array<std::uint8_t, ETH_ZLEN - sizeof(ether_header) - sizeof(ether_arp)> padding{};
  } frame;
  std::ranges::fill(frame.header.ether_dhost, 0xff);
  for (std::uint8_t* field :
       {frame.header.ether_shost, frame.question.arp_sha, frame.question.arp_tha})
    std::ranges::copy(mac, field);
  // A tap that has just been opened takes a moment to be let into its bridge.
  std::thread{[own = duplicate(frames.get()), frame] {
    for (Duration pause = 10ms; pause < 2s; std::this_thread::sleep_for(pause *= 2)) {
      if (::write(own.get(), &frame, sizeof frame) < 0 && errno == EPIPE) return;
    }
  }}.detach();
}

}  // namespace twinvm::net
