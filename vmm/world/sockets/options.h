#pragma once

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace twinvm::world {

/// An option that may pass through the World. No other does, as its value may hold a pointer.
struct SocketOption {
  enum class Kind {
    flag,
    value,
    of_host,  ///< Only the host can judge it, or knows its value.
  };

  int level = 0;
  int name = 0;
  Kind kind = Kind::flag;
  int initial = 0;
  int size = sizeof(int);  ///< At most, for one of the host's.
};

/// Null for an option that is not known.
inline const SocketOption* find_socket_option(int level, int name) {
  using enum SocketOption::Kind;
  constexpr int kBuffer = 208 * 1024, kHops = 64, kLong = 256;
  constexpr int kSendCoverage = 10, kReceiveCoverage = 11;  // Of UDP-Lite, which has no header.
  static constexpr auto kOptions = std::to_array<SocketOption>({
      {SOL_SOCKET, SO_BROADCAST},
      {SOL_SOCKET, SO_DEBUG},
      {SOL_SOCKET, SO_DONTROUTE},
      {SOL_SOCKET, SO_KEEPALIVE},
      {SOL_SOCKET, SO_OOBINLINE},
      {SOL_SOCKET, SO_PASSCRED},
      {SOL_SOCKET, SO_PASSSEC},
      {SOL_SOCKET, SO_REUSEADDR},
      {SOL_SOCKET, SO_REUSEPORT},
      {SOL_SOCKET, SO_TIMESTAMP},
      {SOL_SOCKET, SO_TIMESTAMPNS},
      {SOL_SOCKET, SO_LINGER, value, 0, sizeof(linger)},
      {SOL_SOCKET, SO_PRIORITY, value},
      {SOL_SOCKET, SO_RCVBUF, value, kBuffer},
      {SOL_SOCKET, SO_SNDBUF, value, kBuffer},
      {SOL_SOCKET, SO_RCVTIMEO, value, 0, sizeof(timeval)},
      {SOL_SOCKET, SO_SNDTIMEO, value, 0, sizeof(timeval)},
      {SOL_SOCKET, SO_BINDTODEVICE, of_host, 0, kLong},
      {SOL_SOCKET, SO_MARK, of_host},
      {SOL_SOCKET, SO_RCVLOWAT, of_host, 1},
      {SOL_SOCKET, SO_SNDLOWAT, of_host, 1},

      {IPPROTO_TCP, TCP_CORK},
      {IPPROTO_TCP, TCP_NODELAY},
      {IPPROTO_TCP, TCP_QUICKACK, flag, 1},
      {IPPROTO_TCP, TCP_DEFER_ACCEPT, value},
      {IPPROTO_TCP, TCP_FASTOPEN, value},
      {IPPROTO_TCP, TCP_KEEPCNT, value, 9},
      {IPPROTO_TCP, TCP_KEEPIDLE, value, 7200},
      {IPPROTO_TCP, TCP_KEEPINTVL, value, 75},
      {IPPROTO_TCP, TCP_NOTSENT_LOWAT, value},
      {IPPROTO_TCP, TCP_SYNCNT, value, 6},
      {IPPROTO_TCP, TCP_USER_TIMEOUT, value},
      {IPPROTO_TCP, TCP_CONGESTION, of_host, 0, kLong},
      {IPPROTO_TCP, TCP_INFO, of_host, 0, kLong},
      {IPPROTO_TCP, TCP_MAXSEG, of_host},
      {IPPROTO_UDPLITE, kSendCoverage, value},
      {IPPROTO_UDPLITE, kReceiveCoverage, value},

      {IPPROTO_IP, IP_FREEBIND},
      {IPPROTO_IP, IP_MULTICAST_LOOP, flag, 1},
      {IPPROTO_IP, IP_PKTINFO},
      {IPPROTO_IP, IP_RECVERR},
      {IPPROTO_IP, IP_RECVTOS},
      {IPPROTO_IP, IP_RECVTTL},
      {IPPROTO_IP, IP_MTU_DISCOVER, value, IP_PMTUDISC_WANT},
      {IPPROTO_IP, IP_MULTICAST_ALL, flag, 1},
      {IPPROTO_IP, IP_MULTICAST_TTL, value, 1},
      {IPPROTO_IP, IP_TOS, value},
      {IPPROTO_IP, IP_TTL, value, kHops},
      {IPPROTO_IP, IP_ADD_MEMBERSHIP, of_host, 0, kLong},
      {IPPROTO_IP, IP_DROP_MEMBERSHIP, of_host, 0, kLong},
      {IPPROTO_IP, IP_MTU, of_host},
      {IPPROTO_IP, IP_MULTICAST_IF, of_host, 0, kLong},
      {IPPROTO_IP, IP_OPTIONS, of_host, 0, kLong},

      {IPPROTO_IPV6, IPV6_MULTICAST_LOOP, flag, 1},
      {IPPROTO_IPV6, IPV6_RECVERR},
      {IPPROTO_IPV6, IPV6_RECVHOPLIMIT},
      {IPPROTO_IPV6, IPV6_RECVPKTINFO},
      {IPPROTO_IPV6, IPV6_RECVTCLASS},
      {IPPROTO_IPV6, IPV6_V6ONLY},
      {IPPROTO_IPV6, IPV6_MTU_DISCOVER, value, IPV6_PMTUDISC_WANT},
      {IPPROTO_IPV6, IPV6_MULTICAST_ALL, flag, 1},
      {IPPROTO_IPV6, IPV6_MULTICAST_HOPS, value, 1},
      {IPPROTO_IPV6, IPV6_TCLASS, value},
      {IPPROTO_IPV6, IPV6_UNICAST_HOPS, value, kHops},
      {IPPROTO_IPV6, IPV6_JOIN_GROUP, of_host, 0, kLong},
      {IPPROTO_IPV6, IPV6_LEAVE_GROUP, of_host, 0, kLong},
      {IPPROTO_IPV6, IPV6_MTU, of_host},
      {IPPROTO_IPV6, IPV6_MULTICAST_IF, of_host},
  });
  const auto* found = std::ranges::find_if(
      kOptions, [&](const SocketOption& each) { return each.level == level && each.name == name; });
  return found == kOptions.end() ? nullptr : found;
}

/// Whether an ioctl only fills in a struct ifreq.
constexpr bool asks_about_interface(std::int64_t number) {
  constexpr std::array kAsking{SIOCGIFADDR,   SIOCGIFBRDADDR, SIOCGIFDSTADDR, SIOCGIFFLAGS,
                               SIOCGIFHWADDR, SIOCGIFINDEX,   SIOCGIFMAP,     SIOCGIFMETRIC,
                               SIOCGIFMTU,    SIOCGIFNAME,    SIOCGIFNETMASK, SIOCGIFTXQLEN};
  return std::ranges::count(kAsking, number) != 0;
}

}  // namespace twinvm::world
