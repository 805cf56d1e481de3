#pragma once

#include <string>

#include "base/fd.h"

namespace twinvm::control {

/// A listening Unix socket that only its owner can use. The path goes away with this object.
class ListeningSocket {
 public:
  /// Replaces a socket that nobody listens on, and nothing else. The path /dev/fd/N names an
  /// inherited socket instead, which may also be a connected one.
  explicit ListeningSocket(std::string path);
  ListeningSocket(const ListeningSocket&) = delete;
  ListeningSocket& operator=(const ListeningSocket&) = delete;
  ~ListeningSocket();

  Fd take() { return std::move(fd_); }

 private:
  std::string path_;
  Fd fd_;
  bool made_ = false;
};

Fd connect_to(const std::string& path);

}  // namespace twinvm::control
