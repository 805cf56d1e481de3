#include "tools/control/switchboard.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/passing.h"

namespace twinvm::control {

void Switchboard::add(Fd socket) {
  int listens = 0;
  socklen_t size = sizeof listens;
  checked(::getsockopt(socket.get(), SOL_SOCKET, SO_ACCEPTCONN, &listens, &size),
          "the control socket");
  if (listens == 0) return admit(std::move(socket));
  checked(::fcntl(socket.get(), F_SETFL, O_NONBLOCK), "fcntl");
  listeners_.push_back(std::move(socket));
}

void Switchboard::admit(Fd socket) {
  if (socket && clients_.size() < kMostClients) {
    clients_.push_back({std::move(socket), Session{commands_, before_reply_}});
  }
}

void Switchboard::announce(const std::string& messages) {
  for (Client& client : clients_) client.session.announce(messages);
}

void Switchboard::watch(Poller& poller) {
  const auto wake = [](int /*events*/) {};
  for (const Fd& listener : listeners_) poller.watch(listener.get(), POLLIN, wake);
  for (Client& client : clients_) {
    const bool reads = !client.input_ended && !client.session.waiting();
    const int events = (reads ? POLLIN : 0) | (client.session.unsent().empty() ? 0 : POLLOUT);
    if (events != 0) poller.watch(client.socket.get(), events, wake);
  }
}

bool Switchboard::waiting() const {
  return std::ranges::any_of(clients_,
                             [](const Client& client) { return client.session.waiting(); });
}

void Switchboard::exchange() {
  for (const Fd& listener : listeners_) {
    admit(Fd{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)});
  }
  for (Client& client : clients_) exchange(client);
  clients_.remove_if([](const Client& client) { return client.gone; });
}

void Switchboard::exchange(Client& client) {
  const auto would_block = [] { return errno == EAGAIN || errno == EINTR; };
  Session& session = client.session;
  if (!client.input_ended && !session.waiting()) {
    std::array<std::uint8_t, 16 * kKiB> block;
    Fd enclosed;
    const ssize_t count = receive_with(client.socket.get(), block, enclosed);
    client.input_ended = count == 0 || (count < 0 && !would_block());
    if (count > 0) session.receive(text_of(ByteView{block}.first(count)), std::move(enclosed));
  }
  session.advance();

  std::string& unsent = session.unsent();
  if (!unsent.empty()) {
    const ssize_t sent =
        ::send(client.socket.get(), unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0) unsent.erase(0, sent);
    client.gone = sent < 0 && !would_block();
  }
  // One that has only closed its own half still gets its answers.
  const bool served = client.input_ended && !session.waiting() && unsent.empty();
  client.gone = client.gone || served || session.broken();
}

}  // namespace twinvm::control
