#include "control/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <nlohmann/json.hpp>

namespace twinvm::control {

Server::Server(Fd listener, const Subject& subject)
    : listener_(std::move(listener)),
      doorbell_(checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      booted_(subject.booted),
      commands_(guest_commands(subject, std::bind_front(&Server::announce, this))),
      subscription_(subject.telemetry, [this](const Event& event) {
        announce_event(event, std::bind_front(&Server::announce, this));
      }) {
  checked(::fcntl(listener_.get(), F_SETFL, O_NONBLOCK), "fcntl");
  thread_ = std::thread{[this] { serve(); }};
}

Server::~Server() {
  closing_ = true;
  ring();
  thread_.join();
}

void Server::announce(const std::string& name, const Json& data) {
  const std::string message = event_message(name, data);
  const std::scoped_lock lock{mutex_};
  events_ += message;
  ring();
}

void Server::announce_end(const Outcome& outcome, bool asked_for) {
  const bool panicked = booted_ && outcome.exit_status == 1;
  if (panicked) announce("GUEST_PANICKED", {{"action", "poweroff"}});
  const bool own_failure =
      outcome.exit_status == status::kUnrecovered || outcome.exit_status == status::kFailure;
  const char* reason = asked_for     ? "host-qmp-quit"
                       : own_failure ? "host-error"
                       : panicked    ? "guest-panic"
                                     : "guest-shutdown";
  announce("SHUTDOWN", {{"guest", !asked_for && !own_failure},
                        {"reason", reason},
                        {"exit-status", outcome.exit_status}});
}

void Server::ring() const { ::eventfd_write(doorbell_.get(), 1); }

void Server::serve() {
  for (bool last = false; !last;) {
    last = closing_;
    if (!last) await_work();
    pass_on_events();
    accept_client();
    for (Client& client : clients_) exchange(client);
    clients_.remove_if([](const Client& client) { return client.gone; });
  }
}

void Server::await_work() {
  constexpr int kLookAgainMs = 1;
  std::vector<pollfd> watched{{doorbell_.get(), POLLIN}, {listener_.get(), POLLIN}};
  bool waiting = false;
  for (Client& client : clients_) {
    waiting = waiting || client.session.waiting();
    const bool reads = !client.input_ended && !client.session.waiting();
    const auto events =
        static_cast<short>((reads ? POLLIN : 0) | (client.session.unsent().empty() ? 0 : POLLOUT));
    if (events != 0) watched.push_back({client.socket.get(), events});
  }
  ::poll(watched.data(), watched.size(), waiting ? kLookAgainMs : -1);
  eventfd_t rings = 0;
  ::eventfd_read(doorbell_.get(), &rings);
}

void Server::pass_on_events() {
  std::unique_lock lock{mutex_};
  const std::string events = std::exchange(events_, {});
  lock.unlock();
  for (Client& client : clients_) client.session.announce(events);
}

void Server::accept_client() {
  Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
  if (socket && clients_.size() < kMostClients) {
    clients_.push_back({std::move(socket), Session{commands_, [this] { pass_on_events(); }}});
  }
}

void Server::exchange(Client& client) {
  const auto would_block = [] { return errno == EAGAIN || errno == EINTR; };
  Session& session = client.session;
  if (!client.input_ended && !session.waiting()) {
    std::array<char, 16 * kKiB> block;
    const ssize_t count = ::recv(client.socket.get(), block.data(), block.size(), 0);
    if (count > 0) session.receive({block.data(), static_cast<std::size_t>(count)});
    client.input_ended = count == 0 || (count < 0 && !would_block());
  }
  session.advance();

  std::string& unsent = session.unsent();
  if (!unsent.empty()) {
    const ssize_t sent = ::send(client.socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
    if (sent > 0) unsent.erase(0, sent);
    client.gone = sent < 0 && !would_block();
  }
  // One that has only closed its own half still gets its answers.
  const bool served = client.input_ended && !session.waiting() && unsent.empty();
  client.gone = client.gone || served || session.broken();
}

}  // namespace twinvm::control
