#include "tools/control/commands.h"

#include <csignal>
#include <nlohmann/json.hpp>

#include "tools/control/health_report.h"

namespace twinvm::control {
namespace {

Answer done_when(std::function<bool()> condition) {
  return [condition = std::move(condition)] {
    return condition() ? std::optional<Json>{Json::object()} : std::nullopt;
  };
}

bool is_ready(const std::shared_future<void>& future) {
  return future.wait_for(0s) == std::future_status::ready;
}

Answer done_after(std::shared_future<void> work) {
  return done_when([work = std::move(work)] {
    if (!is_ready(work)) return false;
    work.get();
    return true;
  });
}

Json run_state(const Machine::Status& status) {
  return {{"running", !status.paused},
          {"singlestep", false},
          {"status", status.paused ? "paused" : "running"}};
}

Answer set_paused(Machine& machine, bool paused) {
  machine.request_pause(paused);
  // Another client may ask for the opposite meanwhile, and then has the last word.
  return done_when([&machine] {
    const Machine::Status status = machine.status();
    return status.paused == status.wants_pause;
  });
}

Answer set_mode(Machine& machine, Mode mode) {
  machine.request_mode(mode);
  return done_when([&machine] {
    const Machine::Status status = machine.status();
    return status.in_wanted_mode() || status.paused;
  });
}

Answer inject_fault(const Subject& subject, const std::string& spec) {
  // A fault that is for later, or for a place that does not exist yet, stays queued.
  const Instant patience = Clock::now() + 1s;
  const std::shared_future<void> landed = subject.injector.add(spec);
  subject.machine.nudge();
  return [landed, patience]() -> std::optional<Json> {
    if (!is_ready(landed) && Clock::now() < patience) return std::nullopt;
    return Json{{"landed", is_ready(landed)}};
  };
}

Answer checkpoint(const Subject& subject) {
  if (subject.save_durably) return done_after(subject.save_durably());
  if (subject.machine.status().mode != Mode::reliable) {
    fail("performance mode takes no checkpoints without --checkpoint-dir");
  }
  return done_after(subject.machine.visit([](const Still& /*still*/) {}));
}

/// Saves or loads on a thread of its own, so that other clients are served meanwhile.
Command transfer(Machine& machine, const std::function<void(const Fd&)>& move_state) {
  return {.run_with_descriptor = [&machine, move_state](const Json& /*arguments*/, Fd stream) {
    if (!machine.status().paused) fail("the guest must be paused first");
    // The stream is closed before the answer is given.
    const auto work = [move_state](Fd own) { move_state(Fd{std::move(own)}); };
    return done_after(std::async(std::launch::async, work, std::move(stream)));
  }};
}

Command group_step(const Subject& subject) {
  return {{"step", "id", "members", "decider"}, [subject](const Json& arguments) -> Answer {
            if (!subject.take_group_step) fail("the guest was not started with --checkpoint-dir");
            const std::shared_future<Json> result =
                std::async(std::launch::async, subject.take_group_step,
                           text_argument(arguments, "step"), arguments);
            return [result] {
              return result.wait_for(0s) == std::future_status::ready
                         ? std::optional<Json>{result.get()}
                         : std::nullopt;
            };
          }};
}

Command use_standby(const Subject& subject, bool migrates) {
  return {{"address"}, [subject, migrates](const Json& arguments) {
            if (!subject.use_standby)
              fail("the guest was not started with --shared DIR, which a standby needs");
            return done_after(subject.use_standby(text_argument(arguments, "address"), migrates));
          }};
}

Json statistics(const Subject& subject) {
  const Machine::Status status = subject.machine.status();
  RunFacts facts = subject.facts;
  facts.mode = status.mode;
  Json all = report(facts, subject.health.telemetry());
  all.update(run_state(status));
  all.erase("singlestep");
  if (subject.standby_status) all.update(subject.standby_status());
  return all;
}

/// QEMU's event, with QEMU's names for the actions.
void announce_watchdog(const Json& error, const Announcer& announce) {
  if (error["part"] != "guest" || error["detector"] != "watchdog") return;
  const Json& action = error["action"];
  announce("WATCHDOG", {{"action", action == "reset"     ? "reset"
                                   : action == "stopped" ? "poweroff"
                                                         : "none"}});
}

}  // namespace

Answer at_once(Json value) {
  return [value = std::move(value)] { return std::optional<Json>{value}; };
}

Answer done() { return at_once(Json::object()); }

std::string text_argument(const Json& arguments, const std::string& name) {
  if (!arguments.contains(name)) fail("Parameter '{}' is missing", name);
  if (!arguments[name].is_string()) fail("Invalid parameter type for '{}', expected: string", name);
  return arguments[name];
}

Commands guest_commands(const Subject& subject, const Announcer& announce) {
  Commands commands;
  const auto plain = [&](const char* name, auto run) {
    commands[name].run = [run](const Json& /*arguments*/) { return run(); };
  };
  plain("query-status", [=] { return at_once(run_state(subject.machine.status())); });
  plain("query-statistics", [=] { return at_once(statistics(subject)); });
  plain("query-health", [=] { return at_once(health_report(subject.health)); });
  plain("query-metrics",
        [=] { return at_once(metrics(subject.health, subject.machine.status().mode)); });
  plain("stop", [=] { return set_paused(subject.machine, true); });
  plain("cont", [=] { return set_paused(subject.machine, false); });
  plain("quit", [=] {
    subject.machine.request_end({});
    return done();
  });
  plain("system_powerdown", [=] {
    subject.host.post(subject.booted ? OutsideEvent{OutsideEvent::Kind::power_button}
                                     : OutsideEvent{OutsideEvent::Kind::signal, SIGTERM});
    announce("POWERDOWN", {});
    return done();
  });
  plain("system_reset", [=] {
    if (!subject.booted) fail("a program cannot be reset, only a booted guest");
    subject.host.post({OutsideEvent::Kind::reset});
    announce("RESET", {{"guest", false}, {"reason", "host-qmp-system-reset"}});
    return done();
  });
  plain("checkpoint", [=] { return checkpoint(subject); });
  if (subject.save_state) commands["save-state"] = transfer(subject.machine, subject.save_state);
  if (subject.load_state) commands["load-state"] = transfer(subject.machine, subject.load_state);
  commands["group-step"] = group_step(subject);
  commands["attach-standby"] = use_standby(subject, false);
  commands["migrate-to-standby"] = use_standby(subject, true);
  commands["set-mode"] = {{"mode"}, [=](const Json& arguments) {
                            return set_mode(subject.machine,
                                            parse_mode(text_argument(arguments, "mode")));
                          }};
  commands["inject-fault"] = {{"spec"}, [=](const Json& arguments) {
                                return inject_fault(subject, text_argument(arguments, "spec"));
                              }};
  return commands;
}

void announce_event(const Event& event, const Announcer& announce) {
  Json data = to_json(event);
  data.erase("event");
  switch (event.kind) {
    case Event::Kind::pause: return announce("STOP", {});
    case Event::Kind::resume: return announce("RESUME", {});
    case Event::Kind::fault: return announce("FAULT_INJECTED", data);
    case Event::Kind::divergence: return announce("DIVERGENCE", data);
    case Event::Kind::repair: return announce("PAGE_REPAIRED", data);
    case Event::Kind::rollback: return announce("RECOVERY", data);
    case Event::Kind::rewrite: return announce("INSTRUCTION_REWRITTEN", data);
    case Event::Kind::mode_switch: return announce("MODE_CHANGED", data);
    case Event::Kind::save: return announce("CHECKPOINT_SAVED", data);
    case Event::Kind::save_failed: return announce("CHECKPOINT_FAILED", data);
    case Event::Kind::error:
      announce("HARDWARE_ERROR", data);
      return announce_watchdog(data, announce);
    case Event::Kind::removal: return announce("PART_REMOVED", data);
    case Event::Kind::standby: return announce("STANDBY", data);
    case Event::Kind::switch_requested: return;
  }
}

}  // namespace twinvm::control
