#include "world/net/tap.h"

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
#include "support/command.h"
#include "support/loopback.h"
#include "world/net/backend.h"

namespace twinvm::net {
namespace {

/// A thread can have a network namespace of its own, which ends with it.
void in_a_namespace(void (*test)()) {
  std::thread{[test] {
    if (::access("/dev/net/tun", W_OK) != 0 || ::unshare(CLONE_NEWNET) != 0) {
      GTEST_SKIP() << "needs /dev/net/tun and the right to make a network namespace";
    }
    test();
  }}.join();
}

void bring_up_tap(const std::string& first = "") {
  const test::Outcome setup =
      test::run({.arguments = {"ip", "-batch", "-"},
                 .input = first + "address add 10.0.2.2/24 dev tap0\nlink set tap0 up\n"});
  EXPECT_EQ(setup.status, 0) << setup;
}

void expect_an_answer_to_arp(const Fd& card) {
  const struct {
    ether_header header{
        {0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, {2, 0, 0, 0, 0, 1}, htons(ETHERTYPE_ARP)};
    ether_arp arp{{htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN, 4, htons(ARPOP_REQUEST)},
                  {2, 0, 0, 0, 0, 1},
                  {10, 0, 2, 15},
                  {},
                  {10, 0, 2, 2}};
  } question;
  // A device that has just come up drops its first answers, and it sends other frames too.
  std::string frame;
  for (int attempt = 0; attempt < 100 && frame.size() != sizeof question; ++attempt) {
    write_all(card.get(), bytes_of(question), "the card");
    frame = test::receive(card, 100ms);
  }
  ASSERT_EQ(frame.size(), sizeof question);
  EXPECT_EQ(ntohs(load<ether_arp>(bytes_of_text(frame), sizeof(ether_header)).arp_op), ARPOP_REPLY);
}

TEST(Tap, CarriesWholeFrames) {
  in_a_namespace([] {
    bring_up_tap("tuntap add tap0 mode tap\n");
    const Fd tap = open_tap("tap0");
    EXPECT_THROW(open_tap("tap0"), Error);
    EXPECT_THROW(open_tap("lo"), Error);
    expect_an_answer_to_arp(tap);
  });
}

// As libvirt hands it over: open already, and with a virtio header before each frame.
TEST(Tap, ThatIsOpenCarriesFramesWithoutTheirHeaders) {
  in_a_namespace([] {
    const Fd tap{checked(::open("/dev/net/tun", O_RDWR), "/dev/net/tun")};
    ifreq request{{"tap0"}};
    request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
    checked(::ioctl(tap.get(), TUNSETIFF, &request), "TUNSETIFF");
    bring_up_tap();
    Backend backend{fmt::format("tap=/dev/fd/{}", tap.get()), {}};
    expect_an_answer_to_arp(backend.take_frames());
  });
}

}  // namespace
}  // namespace twinvm::net
