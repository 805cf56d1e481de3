#include "support/proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/error.h"
#include "support/loopback.h"

namespace twinvm::test {

Proxy::Proxy(std::uint16_t target)
    : listener_(bind_loopback(SOCK_STREAM)), thread_([this, target] { accept(target); }) {}

Proxy::~Proxy() {
  ::shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
  cut();
  dark = false;
}

std::string Proxy::address() const { return "127.0.0.1:" + std::to_string(port_of(listener_)); }

void Proxy::cut() {
  const std::scoped_lock lock{mutex_};
  for (const Connection& each : connections_) {
    for (const Fd* end : {&each.caller, &each.target}) ::shutdown(end->get(), SHUT_RDWR);
  }
}

std::string Proxy::overheard() const {
  const std::scoped_lock lock{mutex_};
  return overheard_;
}

void Proxy::accept(std::uint16_t target) {
  while (Fd caller{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    try {
      Fd onward = connect_loopback(target);
      const std::scoped_lock lock{mutex_};
      Connection& made = connections_.emplace_back();
      made.caller = std::move(caller);
      made.target = std::move(onward);
      made.forth = std::jthread{[this, &made] { pass(made.caller, made.target); }};
      made.back = std::jthread{[this, &made] { pass(made.target, made.caller); }};
      ++connections;
    } catch (const Error&) {
      // Nobody listens there, so the caller is turned away.
    }
  }
}

void Proxy::pass(const Fd& from, const Fd& to) {
  constexpr int kOn = 1;
  ::setsockopt(to.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);
  for (bool open = true; open;) {
    std::string bytes = receive(from, 1h);
    std::this_thread::sleep_for(delay.load());
    while (dark) std::this_thread::sleep_for(1ms);
    if (int left = to_damage;
        !bytes.empty() && left > 0 && to_damage.compare_exchange_strong(left, left - 1))
      bytes[bytes.size() / 2] ^= 1;
    if (const std::scoped_lock lock{mutex_}; overhears) overheard_ += bytes;
    open = !bytes.empty() &&
           ::send(to.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }
  for (const Fd* end : {&from, &to}) ::shutdown(end->get(), SHUT_RDWR);
}

}  // namespace twinvm::test
