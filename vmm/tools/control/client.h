#pragma once

#include <functional>
#include <string>

#include "base/fd.h"
#include "tools/control/framer.h"
#include "tools/control/report.h"

namespace twinvm::control {

/// The other end of the control socket.
class Client {
 public:
  /// Thrown when the guest has ended and closed the socket.
  struct HungUp : Error {
    using Error::Error;
  };

  explicit Client(const std::string& path);

  /// On a socket that leads to the guest, which messages call `name`.
  Client(std::string name, Fd socket);

  /// Without this, a command is given up after two minutes.
  void wait_without_limit();

  /// Returns the command's result, or throws an Error with the server's description.
  Json execute(const std::string& command, const Json& arguments, const Fd& enclosed = {});

  /// Called for each event that comes while a command is being waited for.
  std::function<void(const Json&)> on_event;

 private:
  Json receive();

  std::string path_;
  Fd socket_;
  Framer framer_;
};

}  // namespace twinvm::control
