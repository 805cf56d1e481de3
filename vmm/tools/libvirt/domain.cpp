#include "tools/libvirt/domain.h"

#include <algorithm>

#include "tools/libvirt/capabilities.h"

namespace twinvm::libvirt {
namespace {

/// The status of `twinvm boot` after a panic.
constexpr int kPanicked = 1;

/// What a second run with the same options would lose of the first, if anything.
std::optional<std::string_view> lost_by_new_run(const std::vector<std::string>& options) {
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(
        options, [&](std::string_view word) { return word.substr(0, word.find('=')) == name; });
  };
  if (has("--record")) return "overwrite the recording of --record";
  if (has("--overlay") && has("--disk")) return "lose what the guest wrote to its --overlay";
  return std::nullopt;
}

}  // namespace

Domain::Domain(Invocation invocation)
    : invocation_(std::move(invocation)),
      commands_(capability_commands()),
      serial_(invocation_.serial),
      migration_(invocation_.incoming, std::bind_front(&Domain::transfer, this),
                 std::bind_front(&Domain::announce, this)) {
  for (const Place& place : invocation_.monitors) monitors_.add(listeners_.open(place));
  add_commands();
  migration_.add_commands(commands_);
}

void Domain::add_commands() {
  const auto plain = [&](const char* name, auto run) {
    commands_[name].run = [run](const Json& /*arguments*/) { return run(); };
  };
  plain("query-status", [this] {
    return control::at_once({{"running", running_}, {"singlestep", false}, {"status", state()}});
  });
  plain("stop", [this] { return run_ ? run_->execute("stop") : control::done(); });
  plain("cont", [this] { return resume(); });
  plain("system_reset", [this] { return reset(); });
  plain("quit", [this] {
    leave("host-qmp-quit");
    return control::done();
  });

  Json chardevs = Json::array();
  if (const std::string& id = invocation_.serial.id; !id.empty()) {
    chardevs.push_back(
        {{"label", id}, {"filename", serial_.description()}, {"frontend-open", true}});
  }
  commands_["query-chardev"] = constant(chardevs);
  // libvirt looks in these for removable media, hot-plugged devices and jobs, and there are none.
  for (const char* name : {"query-block", "query-named-block-nodes", "qom-list", "query-jobs"}) {
    commands_[name] = constant(Json::array());
  }
}

/// Every other command of TwinVM's goes straight through.
void Domain::adopt_commands(const Json& names) {
  for (const Json& entry : names) {
    const std::string name = entry.at("name");
    if (control::Session::answers_itself(name)) continue;
    const auto forward = [this, name](const Json& arguments) {
      return guest().execute(name, arguments);
    };
    commands_.try_emplace(name, control::Command{.run = forward, .any_parameters = true});
  }
}

int Domain::serve() {
  power_on();
  starting_ = run_->execute("query-commands");
  if (!invocation_.paused) resume();
  while (!exit_status_) turn();
  if (!starting_) monitors_.exchange();
  return *exit_status_;
}

void Domain::turn() {
  Poller poller;
  if (!starting_) monitors_.watch(poller);
  if (run_) run_->watch(poller);
  serial_.watch(poller);
  poller.watch(signals_.fd().get(), POLLIN, [this](int) {
    while (signals_.next()) leave("host-signal");
  });
  poller.wait_until();

  if (const std::optional<int> status = run_ ? run_->status() : std::nullopt) powered_off(*status);
  if (starting_ && run_) {
    if (const std::optional<Json> names = starting_()) {
      adopt_commands(*names);
      starting_ = nullptr;
    }
  }
  migration_.advance();
  if (!starting_) monitors_.exchange();
}

void Domain::power_on() {
  run_.emplace(invocation_, serial_.connect_guest(), std::bind_front(&Domain::hear, this));
  if (mode_) run_->execute("set-mode", {{"mode", *mode_}});
}

void Domain::powered_off(int status) {
  serial_.drain();
  run_.reset();
  panicked_ = status == kPanicked;
  if (leaving_) return leave(*leaving_);
  // A process that ends with no SHUTDOWN is a crashed domain to libvirt, as this one is.
  if (starting_ || (status != 0 && !panicked_)) {
    exit_status_ = status;
    return;
  }
  if (panicked_) {
    announce("GUEST_PANICKED", {{"action", "pause"}});
  } else {
    announce("SHUTDOWN", {{"guest", true}, {"reason", "guest-shutdown"}});
  }
  hear("STOP", {});
  if (!invocation_.outlives_guest) exit_status_ = status;
}

void Domain::leave(const std::string& reason) {
  leaving_ = reason;
  if (run_) return run_->signal(SIGTERM);
  announce("SHUTDOWN", {{"guest", false}, {"reason", reason}});
  exit_status_ = 0;
}

void Domain::hear(const std::string& event, const Json& data) {
  // These wait for the end of the process, when its disks are written and unlocked.
  if (event == "SHUTDOWN" || event == "GUEST_PANICKED") return;
  if (event == "STOP" && !std::exchange(running_, false)) return;
  if (event == "RESUME") running_ = true;
  if (event == "MODE_CHANGED") mode_ = data.at("mode");
  announce(event, data);
}

void Domain::announce(const std::string& event, const Json& data) {
  monitors_.announce(control::event_message(event, data));
}

Answer Domain::resume() {
  if (migration_.incoming() || migration_.active()) fail("the guest is being saved or restored");
  return guest().execute("cont");
}

Answer Domain::reset() {
  if (run_) return run_->execute("system_reset");
  if (const auto harm = lost_by_new_run(invocation_.boot)) {
    const std::string refusal = fmt::format(
        "the guest has powered off, and to start it again would {}; reboot from within instead",
        *harm);
    say(refusal);  // libvirt does not pass it on, but keeps a log.
    throw Error{refusal};
  }
  power_on();
  announce("RESET", {{"guest", false}, {"reason", "host-qmp-system-reset"}});
  return run_->execute("stop");
}

Answer Domain::transfer(const std::string& command, const Fd& stream) {
  if (running_) fail("live migration is not supported: the guest must be paused");
  // Saving ends the guest, so it must not succeed where restoring would not.
  if (!commands_.contains("load-state")) {
    fail("a domain with --checkpoint-dir or --record cannot be saved or restored");
  }
  return guest().execute(command, Json::object(), stream);
}

Run& Domain::guest() {
  if (!run_) fail("the guest has ended, and must be reset first");
  return *run_;
}

std::string Domain::state() const {
  if (!run_) return panicked_ ? "guest-panicked" : "shutdown";
  if (migration_.incoming()) return "inmigrate";
  return running_ ? "running" : "paused";
}

}  // namespace twinvm::libvirt
