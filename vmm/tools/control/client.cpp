#include "tools/control/client.h"

#include <sys/socket.h>
#include <sys/time.h>

#include <nlohmann/json.hpp>

#include "base/passing.h"
#include "tools/control/socket.h"

namespace twinvm::control {

Client::Client(const std::string& path) : Client(path, connect_to(path)) {}

Client::Client(std::string name, Fd socket) : path_(std::move(name)), socket_(std::move(socket)) {
  const timeval patience{.tv_sec = 120};  // The nested host may still be starting.
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  if (!receive().contains("QMP")) fail("{}: what listens there does not speak QMP", path_);
  execute("qmp_capabilities", Json::object());
}

void Client::wait_without_limit() {
  const timeval none{};
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &none, sizeof none);
}

Json Client::execute(const std::string& command, const Json& arguments, const Fd& enclosed) {
  const std::string request = to_text({{"execute", command}, {"arguments", arguments}}) + "\r\n";
  // If the guest has gone, its last events are still to be read, and then that is noticed.
  send_with(socket_.get(), bytes_of_text(request), enclosed, 0);
  for (;;) {
    const Json message = receive();
    if (message.contains("return")) return message["return"];
    if (message.contains("error")) throw Error{message["error"].value("desc", "unknown error")};
    if (on_event) on_event(message);
  }
}

Json Client::receive() {
  for (;;) {
    if (const auto text = framer_.next()) return Json::parse(*text, nullptr, false);
    std::array<char, 4096> block;
    const ssize_t count = ::recv(socket_.get(), block.data(), block.size(), 0);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0 && errno == EAGAIN) fail("{}: no answer for two minutes", path_);
    if (count <= 0) throw HungUp{fmt::format("{}: the guest has ended", path_)};
    framer_.feed({block.data(), static_cast<std::size_t>(count)});
  }
}

}  // namespace twinvm::control
