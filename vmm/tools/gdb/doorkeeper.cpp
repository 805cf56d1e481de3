#include "tools/gdb/doorkeeper.h"

#include <fmt/format.h>
#include <netinet/in.h>

#include <array>
#include <fstream>
#include <optional>
#include <sstream>

#include "base/error.h"

namespace twinvm::gdb {
namespace {

/// One end of a connection as /proc/net/tcp6 spells it. That has an IPv4 address as a mapped one.
std::string spelled_as_ipv6(const sockaddr_storage& end) {
  sockaddr_in6 six = load<sockaddr_in6>(bytes_of(end));
  if (end.ss_family == AF_INET) {
    constexpr std::uint32_t kMapped = 0xffff;
    const auto four = load<sockaddr_in>(bytes_of(end));
    six.sin6_addr = load<in6_addr>(
        bytes_of(std::array<std::uint32_t, 4>{0, 0, htonl(kMapped), four.sin_addr.s_addr}));
  }
  return fmt::format("{:08X}:{:04X}", fmt::join(six.sin6_addr.s6_addr32, ""), ntohs(six.sin6_port));
}

/// The kernel's netlink interface would do too, but is closed to a confined monitor.
std::optional<uid_t> owner_of(const sockaddr_storage& theirs, const sockaddr_storage& ours) {
  const std::pair wanted{spelled_as_ipv6(theirs), spelled_as_ipv6(ours)};
  for (const auto& [path, prefix] :
       {std::pair{"/proc/net/tcp", "0000000000000000FFFF0000"}, std::pair{"/proc/net/tcp6", ""}}) {
    std::ifstream table{path};
    for (std::string line; std::getline(table, line);) {
      std::istringstream fields{line};
      std::string local, remote, skipped;
      uid_t user = 0;
      ino_t inode = 0;
      fields >> skipped >> local >> remote >> skipped >> skipped >> skipped >> skipped >> user >>
          skipped >> inode;
      // A socket that has been closed has no inode, and is listed as root's.
      if (inode != 0 && std::pair{prefix + local, prefix + remote} == wanted) return user;
    }
  }
  return std::nullopt;
}

std::optional<sockaddr_storage> end_of(decltype(&::getsockname) ask, const Fd& socket) {
  sockaddr_storage end{};
  socklen_t size = sizeof end;
  if (ask(socket.get(), reinterpret_cast<sockaddr*>(&end), &size) < 0) return std::nullopt;
  return end;
}

}  // namespace

bool Doorkeeper::operator()(const Fd& client) {
  const auto ours = end_of(::getsockname, client);
  if (ours && ours->ss_family == AF_UNIX) return true;
  const auto theirs = end_of(::getpeername, client);
  const std::optional<uid_t> user = ours && theirs ? owner_of(*theirs, *ours) : std::nullopt;
  if (user == ::geteuid()) return true;
  if (!std::exchange(told_, true)) {
    say(fmt::format("refused a connection to gdb's port from {}: only user {} may debug this guest",
                    user ? fmt::format("user {}", *user) : "an unknown user", ::geteuid()));
  }
  return false;
}

}  // namespace twinvm::gdb
