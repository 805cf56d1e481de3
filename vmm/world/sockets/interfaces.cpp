#include "world/sockets/interfaces.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/finally.h"
#include "world/file.h"
#include "world/sockets/options.h"

namespace twinvm::world {

Reply ask_routes(ByteView request) {
  if (request.size() < sizeof(nlmsghdr)) return {-EINVAL};
  // Each kind of object has four types of message, and the third asks.
  const auto header = load<nlmsghdr>(request);
  if (header.nlmsg_type < RTM_BASE || header.nlmsg_type % 4 != RTM_GETLINK % 4)
    return {-EOPNOTSUPP};
  const Fd socket{::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE)};
  if (::send(socket.get(), request.data(), std::min<std::size_t>(request.size(), header.nlmsg_len),
             0) < 0)
    return {-errno};
  // The kernel makes each part of its answer while the one before is being read.
  Bytes all;
  for (Reply part; all.size() < kLargestTransfer;
       all.insert(all.end(), part.data.begin(), part.data.end())) {
    part = fill(64 * kKiB, [&](char* to, auto room) { return ::recv(socket.get(), to, room, 0); });
    if (part.result <= 0) return reply_with(all);
  }
  return {-ENOBUFS};
}

Reply ask_interface(const Request& request) {
  const Fd socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  if (request.args[0] == SIOCGIFCONF) {
    return fill(64 * kKiB, [&](char* to, auto room) {
      ifconf list{static_cast<int>(room), {to}};
      return ::ioctl(socket.get(), SIOCGIFCONF, &list) < 0 ? -1 : list.ifc_len;
    });
  }
  if (!asks_about_interface(request.args[0]) || request.data.size() != sizeof(ifreq))
    return {-EINVAL};
  Bytes answer = request.data;
  return ::ioctl(socket.get(), request.args[0], answer.data()) < 0 ? Reply{-errno}
                                                                   : Reply{0, answer};
}

bool is_own_address(Bytes address) {
  address.resize(sizeof(sockaddr_in6));
  const auto host_in = [](ByteView bytes) {
    return load<sa_family_t>(bytes) == AF_INET
               ? bytes.subspan(offsetof(sockaddr_in, sin_addr), sizeof(in_addr))
               : bytes.subspan(offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr));
  };
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) < 0) return false;
  const Finally free_list{[&] { ::freeifaddrs(list); }};
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != load<sa_family_t>(address))
      continue;
    const ByteView own{reinterpret_cast<const std::uint8_t*>(each->ifa_addr), sizeof(sockaddr_in6)};
    if (same_bytes(host_in(own), host_in(address))) return true;
  }
  return false;
}

}  // namespace twinvm::world
