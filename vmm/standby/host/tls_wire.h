#pragma once

#include <mutex>
#include <optional>

#include "base/fd.h"
#include "standby/surroundings.h"

namespace twinvm::standby {

/// A Wire on a socket, by TLS 1.3. Each end proves that it has the shared key, and each connection
/// gets keys of its own.
class TlsWire final : public Wire {
 public:
  TlsWire(Fd socket, Party party, Bytes key);
  TlsWire(const TlsWire&) = delete;
  TlsWire& operator=(const TlsWire&) = delete;
  ~TlsWire() override;

  /// Call it first. Throws an Error if the other end has not shown the key by then.
  void shake_hands(Instant until);

  void send(ByteView message, Duration patience) override;
  Bytes receive(Duration patience) override;
  void cut() override;

 private:
  struct Session;

  std::size_t attempt(const std::function<ssize_t()>& call, std::optional<short> events,
                      Instant until);
  void fill(ByteSpan buffer, Duration patience);

  Fd socket_;
  std::mutex mutex_;  ///< The library may change keys in either direction's call.
  std::unique_ptr<Session> session_;
};

}  // namespace twinvm::standby
