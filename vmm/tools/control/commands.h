#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "base/fd.h"
#include "engine/machine/machine.h"
#include "tools/control/report.h"
#include "tools/inject/injector.h"

namespace twinvm::control {

/// The answer to a command, which may take a while. It is asked until it gives a value, and throws
/// an Error if the command failed.
using Answer = std::function<std::optional<Json>()>;

struct Command {
  std::set<std::string> parameters;
  std::function<Answer(const Json& arguments)> run;
  /// Instead of `run`, for a command that comes with a descriptor.
  std::function<Answer(const Json& arguments, Fd)> run_with_descriptor;
  bool any_parameters = false;
};

using Commands = std::map<std::string, Command>;

/// A running guest, as commands see it.
struct Subject {
  Machine& machine;
  inject::Injector& injector;
  Host& host;
  ras::Health& health;
  RunFacts facts;
  bool booted = false;  ///< It has a power button and a reset line.

  // These two block, and throw an Error if they fail. The machine is paused.
  std::function<void(const Fd&)> save_state;
  std::function<void(const Fd&)> load_state;

  /// Set if there is a folder for durable checkpoints.
  std::function<std::shared_future<void>()> save_durably;
  std::function<Json(const std::string& step, const Json& arguments)>
      take_group_step;  ///< It blocks.

  // These are set if there is a shared folder. The first attaches a standby, and may move the guest
  // there.
  std::function<std::shared_future<void>(const std::string& addresses, bool migrates)> use_standby;
  std::function<Json()> standby_status;
};

/// Tells every client of something, given its QMP name and data.
using Announcer = std::function<void(const std::string&, const Json&)>;

Commands guest_commands(const Subject& subject, const Announcer& announce);

/// Passes an event on, if QMP has a name for it.
void announce_event(const Event& event, const Announcer& announce);

Answer at_once(Json value);
Answer done();
std::string text_argument(const Json& arguments, const std::string& name);

}  // namespace twinvm::control
