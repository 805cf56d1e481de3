#include "world/net/backend.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "base/error.h"
#include "support/loopback.h"

namespace twinvm::net {
namespace {

constexpr std::size_t kAfterIp = sizeof(ether_header) + sizeof(iphdr);

void send_frame(const Fd& card, std::uint16_t type, ByteView payload) {
  const ether_header header{{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, {2, 0, 0, 0, 0, 1}, htons(type)};
  Bytes frame(sizeof header + payload.size());
  store(frame, 0, header);
  std::ranges::copy(payload, frame.begin() + sizeof header);
  write_all(card.get(), frame, "the card");
}

/// The answer shows that all earlier frames were dealt with, and the question introduces the guest.
void expect_gateway_answers(const Fd& card) {
  const ether_arp question{
      {htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN, 4, htons(ARPOP_REQUEST)},
      {2, 0, 0, 0, 0, 1},
      {10, 0, 2, 15},
      {},
      {10, 0, 2, 2}};
  send_frame(card, ETHERTYPE_ARP, bytes_of(question));
  std::string frame;
  do {
    frame = test::receive(card);
  } while (load<ether_header>(bytes_of_text(frame)).ether_type != htons(ETHERTYPE_ARP));
  const auto answer = load<ether_arp>(bytes_of_text(frame), sizeof(ether_header));
  EXPECT_EQ(ntohs(answer.arp_op), ARPOP_REPLY);
  EXPECT_EQ(load<in_addr_t>(answer.arp_spa), ::inet_addr("10.0.2.2"));
}

std::uint16_t header_checksum(const iphdr& header) {
  std::uint32_t sum = 0;
  for (std::size_t at = 0; at < sizeof header; at += 2)
    sum += load<std::uint16_t>(bytes_of(header), at);
  sum = (sum & 0xffff) + (sum >> 16);
  return ~(sum + (sum >> 16));
}

std::string refusal(std::string_view kind, const std::vector<std::string>& forwards = {}) {
  try {
    const Backend backend{kind, forwards};
    return "accepted";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Forward, IsOnLoopbackUnlessAnAddressIsGiven) {
  const Forward plain = parse_forward("8080:80");
  EXPECT_EQ(plain.address.s_addr, ::inet_addr("127.0.0.1"));
  EXPECT_EQ(plain.host_port, 8080);
  EXPECT_EQ(plain.guest_port, 80);
  EXPECT_EQ(parse_forward("127.0.0.2:1:65535").address.s_addr, ::inet_addr("127.0.0.2"));
  for (const char* text : {"", "80", "80:", ":80", "0:80", "65536:80", "-1:80", "8o:80", "a:1:2"}) {
    EXPECT_THROW(parse_forward(text), Error) << text;
  }
}

TEST(UserNetwork, AConnectionToAForwardedPortReachesTheGuest) {
  const std::uint16_t port = test::free_port();
  Backend backend{"user,restrict", {fmt::format("{}:80", port)}};
  const Fd card = backend.take_frames();
  expect_gateway_answers(card);

  const Fd client = test::connect_loopback(port);
  const auto segment = load<tcphdr>(bytes_of_text(test::receive(card)), kAfterIp);
  EXPECT_TRUE(segment.syn);
  EXPECT_EQ(ntohs(segment.dest), 80);
}

TEST(UserNetwork, ARestrictedGuestDoesNotReachTheHost) {
  const Fd server = test::bind_loopback(SOCK_DGRAM);
  Backend backend{"user,restrict", {}};
  const Fd card = backend.take_frames();

  struct {
    iphdr ip;
    udphdr udp;
    std::uint32_t data;
  } packet{};
  packet.ip = {.ihl = 5,
               .version = 4,
               .tot_len = htons(sizeof packet),
               .ttl = 64,
               .protocol = IPPROTO_UDP,
               .saddr = ::inet_addr("10.0.2.15"),
               .daddr = ::inet_addr("10.0.2.2")};
  packet.ip.check = header_checksum(packet.ip);
  packet.udp.source = packet.udp.dest = htons(test::port_of(server));
  packet.udp.len = htons(sizeof packet - sizeof packet.ip);
  send_frame(card, ETHERTYPE_IP, bytes_of(packet));

  expect_gateway_answers(card);
  EXPECT_EQ(test::receive(server, 0s), "");
}

TEST(UserNetwork, OutlivesEmptyAndShortFrames) {
  Backend backend{"user,restrict", {}};
  const Fd card = backend.take_frames();
  ASSERT_EQ(::send(card.get(), "", 0, 0), 0);
  ASSERT_EQ(::send(card.get(), "abc", 3, 0), 3);
  expect_gateway_answers(card);
}

TEST(Backend, NamesWhatIsWrong) {
  const Fd taken = test::bind_loopback(SOCK_STREAM);
  EXPECT_EQ(
      refusal("user,restrict", {fmt::format("{}:80", test::port_of(taken))}),
      fmt::format("cannot forward 127.0.0.1:{}: Address already in use", test::port_of(taken)));
  EXPECT_TRUE(refusal("bridge").starts_with("'bridge' is no kind of network"));
  EXPECT_TRUE(refusal("tap=").starts_with("'' cannot name a tap device"));
  EXPECT_TRUE(refusal("tap=twinvm-none").starts_with("tap device twinvm-none: there is none"));
  EXPECT_TRUE(refusal("tap=twinvm-none", {"1:2"}).starts_with("--forward needs --net user"));
}

}  // namespace
}  // namespace twinvm::net
