#include "net/tap.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <netinet/if_ether.h>
#include <sched.h>

#include <thread>

#include "base/error.h"
#include "support/command.h"
#include "support/loopback.h"

namespace twinvm::net {
namespace {

void exchange_frames_in_a_namespace() {
  if (::access("/dev/net/tun", W_OK) != 0 || ::unshare(CLONE_NEWNET) != 0) {
    GTEST_SKIP() << "needs /dev/net/tun and the right to make a network namespace";
  }
  const test::Outcome setup = test::run({.arguments = {"ip", "-batch", "-"},
                                         .input = "tuntap add tap0 mode tap\n"
                                                  "address add 10.0.2.2/24 dev tap0\n"
                                                  "link set tap0 up\n"});
  ASSERT_EQ(setup.status, 0) << setup;
  const Fd tap = open_tap("tap0");
  EXPECT_THROW(open_tap("tap0"), Error);
  EXPECT_THROW(open_tap("lo"), Error);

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
  for (int attempt = 0; attempt < 100; ++attempt) {
    write_all(tap.get(), bytes_of(question), "tap0");
    const std::string frame = test::receive(tap, 100ms);
    if (frame.size() != sizeof question) continue;
    EXPECT_EQ(ntohs(load<ether_arp>(bytes_of_text(frame), sizeof(ether_header)).arp_op),
              ARPOP_REPLY);
    return;
  }
  FAIL() << "the kernel never answered";
}

// A thread can have a network namespace of its own, which ends with it.
TEST(Tap, CarriesWholeFrames) { std::thread{exchange_frames_in_a_namespace}.join(); }

}  // namespace
}  // namespace twinvm::net
