// A tap as libvirt hands it over: open already, and with a virtio header before each frame.

#include <arpa/inet.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/if_ether.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <thread>

#include "base/error.h"
#include "net/backend.h"
#include "support/command.h"
#include "support/loopback.h"

namespace twinvm::test {
namespace {

void ask_through_an_open_tap() {
  if (::access("/dev/net/tun", W_OK) != 0 || ::unshare(CLONE_NEWNET) != 0) {
    GTEST_SKIP() << "needs /dev/net/tun and the right to make a network namespace";
  }
  const Fd tap{checked(::open("/dev/net/tun", O_RDWR), "/dev/net/tun")};
  ifreq request{{"vnet0"}};
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  checked(::ioctl(tap.get(), TUNSETIFF, &request), "TUNSETIFF");
  const Outcome setup = run({.arguments = {"ip", "-batch", "-"},
                             .input = "address add 10.0.2.2/24 dev vnet0\nlink set vnet0 up\n"});
  ASSERT_EQ(setup.status, 0) << setup;
  net::Backend backend{fmt::format("tap=/dev/fd/{}", tap.get()), {}};
  const Fd card = backend.take_frames();

  const struct {
    ether_header header{
        {0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, {2, 0, 0, 0, 0, 1}, htons(ETHERTYPE_ARP)};
    ether_arp arp{{htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN, 4, htons(ARPOP_REQUEST)},
                  {2, 0, 0, 0, 0, 1},
                  {10, 0, 2, 15},
                  {},
                  {10, 0, 2, 2}};
  } question;
  std::string frame;
  for (int attempt = 0; attempt < 100 && frame.size() != sizeof question; ++attempt) {
    write_all(card.get(), bytes_of(question), "the card");
    frame = receive(card, 100ms);
  }
  ASSERT_EQ(frame.size(), sizeof question);
  EXPECT_EQ(ntohs(load<ether_arp>(bytes_of_text(frame), sizeof(ether_header)).arp_op), ARPOP_REPLY);
}

TEST(OpenTap, CarriesFramesWithoutTheirHeaders) { std::thread{ask_through_an_open_tap}.join(); }

}  // namespace
}  // namespace twinvm::test
