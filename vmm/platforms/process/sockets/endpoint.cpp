#include "platforms/process/sockets/endpoint.h"

#include "platforms/process/call.h"

namespace twinvm::process {
namespace {

constexpr std::array<std::uint8_t, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

Endpoint Endpoint::parse(int domain, ByteView address) {
  // The scope came later, and may be left out.
  const std::size_t least =
      domain == AF_INET ? sizeof(sockaddr_in) : offsetof(sockaddr_in6, sin6_scope_id);
  if (address.size() < sizeof(sockaddr_in)) throw Refusal{EINVAL};
  Bytes whole = copy_of(address);
  whole.resize(sizeof(sockaddr_storage));
  const int family = load<sa_family_t>(whole);
  if (family == AF_INET) {
    const auto v4 = load<sockaddr_in>(whole);
    Endpoint endpoint = any(AF_INET);
    store(endpoint.host, kMappedPrefix.size(), v4.sin_addr);
    endpoint.port = ntohs(v4.sin_port);
    return endpoint;
  }
  if (family != domain || address.size() < least)
    throw Refusal{family != domain ? EAFNOSUPPORT : EINVAL};
  const auto v6 = load<sockaddr_in6>(whole);
  return {std::bit_cast<decltype(host)>(v6.sin6_addr), ntohs(v6.sin6_port), v6.sin6_scope_id};
}

Endpoint Endpoint::any(int domain) {
  Endpoint endpoint;
  if (domain == AF_INET) copy_bytes(kMappedPrefix, endpoint.host);
  return endpoint;
}

Bytes Endpoint::address(int domain) const {
  if (domain == AF_INET) {
    return copy_of(
        bytes_of(sockaddr_in{AF_INET, htons(port), load<in_addr>(host, kMappedPrefix.size())}));
  }
  return copy_of(bytes_of(sockaddr_in6{AF_INET6, htons(port), 0, load<in6_addr>(host), scope}));
}

bool Endpoint::is_v4() const {
  return same_bytes(ByteView{host}.first(kMappedPrefix.size()), kMappedPrefix);
}

bool Endpoint::is_any() const { return host == any(is_v4() ? AF_INET : AF_INET6).host; }

bool Endpoint::is_loopback() const {
  return is_v4() ? host[kMappedPrefix.size()] == IN_LOOPBACKNET : host == on_loopback().host;
}

Endpoint Endpoint::on_loopback() const {
  Endpoint loopback = any(is_v4() ? AF_INET : AF_INET6);
  if (is_v4()) loopback.host[kMappedPrefix.size()] = IN_LOOPBACKNET;
  loopback.host.back() = 1;
  loopback.port = port;
  return loopback;
}

}  // namespace twinvm::process
