#include "tools/gdb/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"
#include "tools/gdb/doorkeeper.h"

namespace twinvm::gdb {

Connection::Connection(const Fd& listener, std::function<void()> meanwhile)
    : meanwhile_(std::move(meanwhile)) {
  for (Doorkeeper admits; !socket_; meanwhile_()) {
    await(listener, POLLIN);
    Fd client{checked(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK),
                      "cannot accept gdb's connection")};
    if (admits(client)) socket_ = std::move(client);
  }
}

void Connection::await(const Fd& socket, short events) {
  constexpr int kMilliseconds = 100;
  for (pollfd watched{socket.get(), events}; ::poll(&watched, 1, kMilliseconds) <= 0;) meanwhile_();
}

std::optional<std::string> Connection::receive() {
  for (;;) {
    while (messages_.empty()) {
      if (closed_) return std::nullopt;
      await(socket_, POLLIN);
      read();
    }
    Message message = std::move(messages_.front());
    messages_.pop_front();
    const bool whole = message.kind == Message::Kind::packet;
    if (acknowledging_ && message.kind == Message::Kind::resend) write(last_sent_);
    if (acknowledging_ && (whole || message.kind == Message::Kind::garbled))
      write(whole ? "+" : "-");
    if (whole) return std::move(message.payload);
  }
}

void Connection::send(std::string_view payload) { write(last_sent_ = frame(payload)); }

bool Connection::interrupted() {
  constexpr Duration kBetweenLooks = 10ms;
  constexpr std::size_t kMostWaiting = 64;
  if (const Instant now = Clock::now(); now >= looked_ + kBetweenLooks) {
    looked_ = now;
    read();
  }
  // Packets have no business here, and must not pile up.
  return closed_ || messages_.size() > kMostWaiting ||
         std::ranges::count(messages_, Message::Kind::interrupt, &Message::kind) != 0;
}

void Connection::read() {
  std::array<char, 4 * kKiB> buffer{};
  const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
  if (count <= 0) {
    closed_ = closed_ || count == 0 || (errno != EAGAIN && errno != EINTR);
    return;
  }
  for (const char byte : std::span{buffer}.first(count)) {
    if (auto message = parser_.take(byte)) messages_.push_back(std::move(*message));
  }
}

void Connection::write(std::string_view bytes) {
  while (!bytes.empty() && !closed_) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      await(socket_, POLLOUT);
    } else {
      closed_ = true;
    }
  }
}

}  // namespace twinvm::gdb
