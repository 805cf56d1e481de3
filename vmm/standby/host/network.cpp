#include "standby/host/network.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/error.h"
#include "base/poller.h"
#include "base/units.h"

namespace twinvm::standby {
namespace {

constexpr std::size_t kMostAddresses = 8;
constexpr std::size_t kMostStrangers = 32;
constexpr Duration kTimeToShakeHands = 5s;

std::pair<std::string, std::string> host_and_port(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  const std::string port = colon == std::string::npos ? "" : address.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  std::uint16_t number = 0;
  const auto [rest, error] = std::from_chars(port.data(), port.data() + port.size(), number);
  if (host.empty() || (!bracketed && host.find(':') != std::string::npos) || error != std::errc{} ||
      *rest != 0 || number == 0) {
    fail("'{}' is not an address such as spare:7400, 10.0.0.2:7400 or [::1]:7400", address);
  }
  return {host, port};
}

using Resolved = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

Resolved resolve(const std::string& address) {
  const auto [host, port] = host_and_port(address);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = ::getaddrinfo(host.c_str(), port.c_str(), &hints, &found);
  if (error != 0) fail("{}: {}", host, ::gai_strerror(error));
  return {found, ::freeaddrinfo};
}

Fd socket_for(const addrinfo& address) {
  return Fd{::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
}

/// Returns an errno, or 0.
int connect_within(const Fd& socket, const addrinfo& address, Duration patience) {
  if (::connect(socket.get(), address.ai_addr, address.ai_addrlen) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  pollfd entry{socket.get(), POLLOUT};
  const timespec limit = to_timespec(patience);
  if (::ppoll(&entry, 1, &limit, nullptr) <= 0) return ETIMEDOUT;
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

}  // namespace

std::vector<std::string> parse_addresses(const std::vector<std::string>& lists) {
  std::vector<std::string> addresses;
  for (const std::string& list : lists) {
    std::istringstream items{list + ','};
    for (std::string item; std::getline(items, item, ',');) {
      host_and_port(addresses.emplace_back(trim(item)));
      if (addresses.size() > kMostAddresses)
        fail("a standby can have up to {} addresses", kMostAddresses);
    }
  }
  return addresses;
}

Dial dialler(Bytes key) {
  return [key = std::move(key)](const std::string& address,
                                Duration patience) -> std::unique_ptr<Wire> {
    const Resolved all = resolve(address);
    int error = 0;
    for (const addrinfo* next = all.get(); next != nullptr; next = next->ai_next) {
      Fd socket = socket_for(*next);
      error = socket ? connect_within(socket, *next, patience) : errno;
      if (error != 0) continue;
      auto wire = std::make_unique<TlsWire>(std::move(socket), Party::primary, key);
      wire->shake_hands(Clock::now() + patience);
      return wire;
    }
    throw Error{describe_errno(error)};
  };
}

Listener::Listener(const std::vector<std::string>& addresses, Bytes key,
                   std::function<void(Wire&)> serve)
    : key_(std::move(key)), serve_(std::move(serve)) {
  constexpr int kOn = 1;
  for (const std::string& address : addresses) {
    const std::string what = "cannot listen on " + address;
    const Resolved found = resolve(address);
    const int socket = checked(sockets_.emplace_back(socket_for(*found)).get(), what);
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
    checked(::bind(socket, found->ai_addr, found->ai_addrlen), what);
    checked(::listen(socket, SOMAXCONN), what);
  }
  thread_ = std::jthread{[this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      Poller poller;
      for (const Fd& socket : sockets_)
        poller.watch(socket.get(), POLLIN, [&](int) { accept(socket); });
      poller.wait_until();
    }
  }};
}

Listener::~Listener() {
  thread_.request_stop();
  for (const Fd& socket : sockets_) ::shutdown(socket.get(), SHUT_RDWR);
  thread_.join();
  for (const Caller& caller : callers_) {
    if (!caller.known) caller.wire->cut();
  }
}

void Listener::accept(const Fd& socket) {
  Fd connection{::accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC)};
  callers_.remove_if([](const Caller& caller) { return caller.gone.load(); });
  if (!connection) return;
  // Strangers who keep silent must not use up the room for a primary that comes back.
  const auto is_stranger = [](const Caller& caller) { return !caller.known; };
  if (std::cmp_greater_equal(std::ranges::count_if(callers_, is_stranger), kMostStrangers)) {
    if (const auto oldest = std::ranges::find_if(callers_, is_stranger); oldest != callers_.end())
      oldest->wire->cut();
  }
  Caller& caller = callers_.emplace_back();
  caller.wire = std::make_unique<TlsWire>(std::move(connection), Party::standby, key_);
  caller.thread = std::jthread{[this, &caller] {
    try {
      caller.wire->shake_hands(Clock::now() + kTimeToShakeHands);
      caller.known = true;
      serve_(*caller.wire);
    } catch (const Error&) {
      // A primary learns of it, and a stranger is not worth a line.
    }
    caller.wire->cut();
    caller.gone = true;
  }};
}

}  // namespace twinvm::standby
