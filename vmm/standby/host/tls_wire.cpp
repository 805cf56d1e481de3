#include "standby/host/tls_wire.h"

#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"

namespace twinvm::standby {
namespace {

constexpr const char* kPriorities =
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:-KX-ALL:+ECDHE-PSK:-CIPHER-ALL:+AES-128-GCM:+CHACHA20-POLY1305";

/// A heartbeat must not queue behind much more than this.
constexpr int kMostUnsent = 128 * kKiB;

void check_tls(ssize_t result) {
  if (result < 0) fail("{}", ::gnutls_strerror(static_cast<int>(result)));
}

}  // namespace

struct TlsWire::Session {
  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    ::gnutls_deinit(tls);
    if (client != nullptr) ::gnutls_psk_free_client_credentials(client);
    if (server != nullptr) ::gnutls_psk_free_server_credentials(server);
  }

  static int give_key(gnutls_session_t tls, const char* /*name*/, gnutls_datum_t* copy) {
    const Bytes& key = static_cast<Session*>(::gnutls_session_get_ptr(tls))->key;
    *copy = {static_cast<unsigned char*>(gnutls_malloc(key.size())),
             static_cast<unsigned>(key.size())};
    if (copy->data == nullptr) return -1;
    copy_bytes(key, {copy->data, key.size()});
    return 0;
  }

  Bytes key;
  gnutls_session_t tls = nullptr;
  gnutls_psk_client_credentials_t client = nullptr;
  gnutls_psk_server_credentials_t server = nullptr;
};

TlsWire::TlsWire(Fd socket, Party party, Bytes key)
    : socket_(std::move(socket)), session_(std::make_unique<Session>()) {
  constexpr int kOn = 1;
  ::fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
  ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);
  ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kMostUnsent, sizeof kMostUnsent);

  Session& session = *session_;
  session.key = std::move(key);
  const bool dials = party == Party::primary;
  check_tls(::gnutls_init(&session.tls, (dials ? GNUTLS_CLIENT : GNUTLS_SERVER) | GNUTLS_NONBLOCK |
                                            GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS));
  check_tls(::gnutls_priority_set_direct(session.tls, kPriorities, nullptr));
  if (dials) {
    const gnutls_datum_t datum{session.key.data(), static_cast<unsigned>(session.key.size())};
    check_tls(::gnutls_psk_allocate_client_credentials(&session.client));
    check_tls(
        ::gnutls_psk_set_client_credentials(session.client, "twinvm", &datum, GNUTLS_PSK_KEY_RAW));
    check_tls(::gnutls_credentials_set(session.tls, GNUTLS_CRD_PSK, session.client));
  } else {
    check_tls(::gnutls_psk_allocate_server_credentials(&session.server));
    ::gnutls_psk_set_server_credentials_function(session.server, Session::give_key);
    check_tls(::gnutls_credentials_set(session.tls, GNUTLS_CRD_PSK, session.server));
  }
  ::gnutls_session_set_ptr(session.tls, &session);
  ::gnutls_transport_set_int(session.tls, socket_.get());
}

TlsWire::~TlsWire() = default;

/// Makes a call of the library's until it no longer waits for the socket. Without `events`, the
/// library says which.
std::size_t TlsWire::attempt(const std::function<ssize_t()>& call, std::optional<short> events,
                             Instant until) {
  for (;;) {
    std::unique_lock lock{mutex_};
    const ssize_t result = call();
    if (result != GNUTLS_E_AGAIN && result != GNUTLS_E_INTERRUPTED) {
      check_tls(result);
      return result;
    }
    pollfd entry{
        socket_.get(),
        events.value_or(::gnutls_record_get_direction(session_->tls) != 0 ? POLLOUT : POLLIN)};
    lock.unlock();
    const timespec left = to_timespec(std::max(until - Clock::now(), 0ns));
    if (Clock::now() >= until || ::ppoll(&entry, 1, &left, nullptr) == 0)
      fail("it does not answer");
  }
}

void TlsWire::shake_hands(Instant until) {
  try {
    attempt([this] { return ::gnutls_handshake(session_->tls); }, std::nullopt, until);
  } catch (const Error& error) {
    fail("it is no standby with the same --shared folder ({})", error.what());
  }
}

void TlsWire::send(ByteView message, Duration patience) {
  Bytes whole = copy_of(bytes_of(static_cast<std::uint32_t>(message.size())));
  whole.insert(whole.end(), message.begin(), message.end());
  for (ByteView rest = whole; !rest.empty();) {
    rest = rest.subspan(
        attempt([&] { return ::gnutls_record_send(session_->tls, rest.data(), rest.size()); },
                POLLOUT, Clock::now() + patience));
  }
}

void TlsWire::fill(ByteSpan buffer, Duration patience) {
  while (!buffer.empty()) {
    const std::size_t count =
        attempt([&] { return ::gnutls_record_recv(session_->tls, buffer.data(), buffer.size()); },
                POLLIN, Clock::now() + patience);
    if (count == 0) fail("it has hung up");
    buffer = buffer.subspan(count);
  }
}

Bytes TlsWire::receive(Duration patience) {
  std::uint32_t size = 0;
  fill(writable_bytes_of(size), patience);
  if (size > kLargestMessage) fail("a message is too large");
  Bytes message(size);
  fill(message, patience);
  return message;
}

void TlsWire::cut() { ::shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace twinvm::standby
