#include "tools/control/server.h"

#include <sys/eventfd.h>

#include <nlohmann/json.hpp>

namespace twinvm::control {

Server::Server(Fd socket, const Subject& subject)
    : doorbell_(checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      booted_(subject.booted),
      commands_(guest_commands(subject, std::bind_front(&Server::announce, this))),
      subscription_(subject.health.telemetry(), [this](const Event& event) {
        announce_event(event, std::bind_front(&Server::announce, this));
      }) {
  switchboard_.add(std::move(socket));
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
    switchboard_.exchange();
  }
}

void Server::await_work() {
  constexpr Duration kLookAgain = 1ms;
  Poller poller;
  poller.watch(doorbell_.get(), POLLIN, [this](int) {
    eventfd_t rings = 0;
    ::eventfd_read(doorbell_.get(), &rings);
  });
  switchboard_.watch(poller);
  poller.wait_until(switchboard_.waiting() ? Clock::now() + kLookAgain : kNever);
}

void Server::pass_on_events() {
  std::unique_lock lock{mutex_};
  const std::string events = std::exchange(events_, {});
  lock.unlock();
  switchboard_.announce(events);
}

}  // namespace twinvm::control
