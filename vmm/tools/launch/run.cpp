#include "tools/launch/run.h"

#include <fmt/format.h>

#include <csignal>
#include <random>

#include "base/confinement.h"
#include "base/finally.h"
#include "base/private_file.h"
#include "guest/twinvm.h"
#include "tools/campaign/text.h"
#include "tools/control/run_files.h"
#include "tools/control/server.h"
#include "tools/control/socket.h"
#include "tools/images/reboot.h"
#include "tools/inject/injector.h"
#include "tools/launch/debugging.h"
#include "tools/launch/pc_parts.h"
#include "tools/launch/post_mortem.h"
#include "tools/launch/recording.h"
#include "tools/launch/saving.h"
#include "tools/launch/sentry.h"
#include "tools/launch/signals.h"
#include "tools/launch/standing_by.h"

namespace twinvm::launch {
namespace {

constexpr const char* kControlSocket = "qmp";
constexpr Duration kRespite = 2s;

Outcome outcome_of(const std::function<Outcome()>& run) {
  try {
    return run();
  } catch (const Error& error) {
    return {error.exit_status(), error.what()};
  } catch (const std::exception& error) {
    return {status::kFailure, error.what()};
  }
}

/// The listening socket of --qmp, if there is to be one. In the nested host it was made outside.
Fd open_control_socket(const RunOptions& options, std::optional<control::ListeningSocket>& owner) {
  if (options.qmp.empty()) {
    if (options.machine.paused) fail("--paused needs --qmp, or nothing could resume the guest");
    return {};
  }
  if (Fd socket = nested::handed_over(kControlSocket)) return socket;
  return owner.emplace(options.qmp).take();
}

bool asks_to_end(int signal) { return signal == SIGINT || signal == SIGTERM || signal == SIGHUP; }

void deliver_signal(Machine& machine, Host& host, int number, bool from_terminal) {
  if (number == SignalRelay::kWithValue) {
    machine.request_end({status::kFailure,
                         "a signal came with a value from sigqueue, which cannot reach the guest"});
    return;
  }
  host.post(
      {from_terminal ? OutsideEvent::Kind::terminal_signal : OutsideEvent::Kind::signal, number});
  if (asks_to_end(number)) machine.expect_death_by(number);
  // A paused guest cannot take it, and whoever paused it may be gone.
  if (asks_to_end(number) && machine.status().paused)
    machine.request_end({status::kSignalBase + number});
}

twinvm_mode answer_mode_request(Machine& machine, std::int64_t wanted, bool allowed) {
  if (wanted != TWINVM_ABSENT) {
    if (!allowed || wanted > TWINVM_PERFORMANCE) return TWINVM_REFUSED;
    machine.request_mode(wanted == TWINVM_RELIABLE ? Mode::reliable : Mode::performance);
  }
  const Machine::Status status = machine.status();
  if (!status.in_wanted_mode()) return TWINVM_SWITCHING;
  return status.mode == Mode::reliable ? TWINVM_RELIABLE : TWINVM_PERFORMANCE;
}

/// Each would write over the other.
void refuse_shared_files(const RunOptions& options) {
  std::map<std::filesystem::path, const char*> users;
  for (const auto& [option, path] :
       {std::pair{"--report", options.report}, std::pair{"--events", options.events},
        std::pair{"--record", options.record}, std::pair{"--core", options.core}}) {
    std::error_code ignored;
    const bool stream = is_open_on(STDOUT_FILENO, path) || is_open_on(STDERR_FILENO, path) ||
                        std::filesystem::is_other(path, ignored);
    if (path.empty() || stream) continue;
    const auto place = std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored);
    if (const auto [user, first] = users.emplace(place, option); !first && !place.empty())
      fail("{} and {} name the same file, {}", user->second, option, path);
  }
}

/// Whoever asked for an overlay knows what it does, but may not remember by the time of a resume.
void tell_of_discarded_changes(const RunOptions& options, HostWorld& host) {
  constexpr std::size_t kMostNamed = 3;
  if (options.overlay && !options.resume) return;
  std::vector<std::string> paths = host.changed_in_overlay();
  if (paths.empty()) return;
  const std::size_t unnamed = paths.size() - std::min(paths.size(), kMostNamed);
  paths.resize(paths.size() - unnamed);
  say(fmt::format("{}, so the guest's changes to files were discarded: {}{}",
                  options.resume ? "this run began under --overlay"
                                 : "faults in performance mode imply --overlay",
                  campaign::printable(fmt::to_string(fmt::join(paths, ", "))),
                  unnamed > 0 ? fmt::format(" and {} more", unnamed) : ""));
}

void refuse_named_pipe(const std::string& path) {
  if (!path.starts_with('/')) return;
  fail(
      "{} is a named pipe, and in the nested host it would not lead to the processes outside; "
      "redirect to it, or pass it as <(cat PIPE) or >(cat >PIPE)",
      path);
}

/// Reports the repairs of guest data in the World, and its loss as a fatal error.
Outcome watching_buffers(HostWorld& host, ras::Health& health,
                         const std::function<Outcome()>& run) {
  host.on_repair([&](const char* buffer) {
    health.report({ras::Part::buffer(buffer), ras::Severity::corrected, "checksum",
                   ras::Action::repaired, "one word was damaged"});
  });
  const Finally stop{[&] { host.on_repair({}); }};
  try {
    return run();
  } catch (const LostCopy& lost) {
    health.stop(ras::Part::buffer(lost.buffer()), "checksum", lost.what());
  }
}

Outcome run_machine(const RunOptions& options, const GuestMaker& make_guest, HostWorld& host,
                    ras::Health& health, control::RunFacts& facts) {
  Telemetry& telemetry = health.telemetry();
  ras::Disks disks{health, options.disk_timeout};
  host.make_disk = std::bind_front(&ras::Disks::add, &disks);
  if (nested::runs_lone_guest()) host.before_opening_fifo = refuse_named_pipe;
  const std::unique_ptr<Guest> guest = make_guest(host);
  inject::Injector injector{{*guest, host, disks},
                            telemetry,
                            {.specs = options.faults,
                             .rate = options.fault_rate,
                             .seed = facts.seed,
                             .paired = options.machine.mode == Mode::reliable,
                             .replicas = options.machine.replicas,
                             .overlay = options.uses_overlay()}};
  const std::unique_ptr<cpu::System> back_end = options.open_host(options.host);
  cpu::System& system = *back_end;
  if (!options.resume && options.standing == nullptr)
    system.choose(options.cpu.value_or(cpu::Level::host), guest->booted());
  Machine::Settings settings = options.machine;
  settings.patience = host_patience();
  SavingOption saving{options, *guest, system, host, health, settings};
  RecordingOption recording{options, *guest, system, settings};
  StandbyOption standby{options, *guest, system, host, telemetry, settings};
  add_debugger(options, *guest, host, settings);
  Machine machine{system, *guest, host, health, injector, settings};
  Sentry sentry{*guest, machine, host, health, options.record.empty()};
  host.on_alert = std::bind_front(&Sentry::on_alert, &sentry);
  const auto on_signal = [&](int number, bool from_terminal) {
    if (standby.intercept(number, asks_to_end(number))) return;
    if (number != SIGTERM || !saving.suspend(machine))
      deliver_signal(machine, host, number, from_terminal);
    // Under a storm of faults the guest would never get as far as taking the signal.
    if (asks_to_end(number) || number == SIGQUIT) injector.rest(kRespite * host_patience());
  };
  const SignalRelay relay{on_signal, !guest->booted()};
  host.on_mode_request = [&](std::int64_t wanted) {
    return answer_mode_request(machine, wanted, options.allow_switch && options.record.empty());
  };

  std::optional<control::ListeningSocket> socket;
  std::optional<control::Server> server;
  if (Fd listener = open_control_socket(options, socket)) {
    control::Subject subject{machine, injector, host, health, facts, guest->booted()};
    if (saving) {
      subject.save_durably = [&] { return saving.request(); };
      subject.take_group_step = std::bind_front(&SavingOption::take_group_step, &saving);
    }
    standby.offer(subject);
    if (guest->booted() && options.standing == nullptr) {
      subject.save_state = [&](const Fd& to) { save_state(to, machine, *guest, system, host); };
    }
    // Neither a journal nor a recording could follow such a jump.
    if (guest->booted() && !saving && options.record.empty() && options.shared.empty()) {
      subject.load_state = [&](const Fd& from) { load_state(from, machine, *guest, host); };
    }
    server.emplace(std::move(listener), subject);
  }

  std::optional<images::KernelFinder> finder;
  if (const auto* pc = dynamic_cast<const pc::PcGuest*>(guest.get());
      pc != nullptr && pc->configuration().disk_boot) {
    finder.emplace(pc->configuration(), host, kernel_cache(), search_patience());
  }
  // A standby cannot open its disks and its tap until it takes over.
  const auto on_live = [&] {
    if (guest->booted() && !options.unconfined) confine();
  };
  const auto finish = [&](const Outcome& own) {
    recording.finish(own);
    if (saving.suspended()) return own;
    host.finish(own.exit_status);
    if (own.exit_status == status::kMoved && machine.status().told_to_end) return own;
    saving.finish(own);
    for (const std::string& spec : injector.unspent()) {
      say(fmt::format("fault '{}' did not land: the guest ended first, or never had that place",
                      spec));
    }
    return own;
  };
  const auto run_to_end = [&] {
    return standby.run(
        machine, on_live, [&] { return saving.run(machine); },
        [&](const Outcome& own) {
          return outcome_of(
              [&] { return watching_buffers(host, health, [&] { return finish(own); }); });
        });
  };
  Outcome outcome = outcome_of([&] { return watching_buffers(host, health, run_to_end); });
  if (!saving.suspended() && outcome.exit_status != status::kMoved)
    tell_of_discarded_changes(options, host);
  if (const auto evidence = health.evidence()) {
    outcome.message +=
        leave_core(options.core, machine.wreck(), *guest, outcome.message, *evidence);
  }
  facts.mode = machine.status().mode;
  if (server) server->announce_end(outcome, machine.status().told_to_end);
  return outcome;
}

}  // namespace

unsigned host_patience() {
  // The nested host's threads stand still whenever the real host has other work.
  constexpr unsigned kNestedPatience = 8;
  return nested::inside() ? kNestedPatience : 1;
}

int run_guest(const RunOptions& options, const GuestMaker& make_guest) {
  // First of all, so that it sees the descriptors that TwinVM was started with and no others.
  HostWorld host{
      {.overlay = options.uses_overlay(), .reads_back = options.machine.speedups.read_back}};
  refuse_shared_files(options);
  Telemetry telemetry;
  ras::Health health{telemetry, options.policy};
  control::RunFiles files{telemetry, options.report, options.events, options.resume.has_value()};
  control::RunFacts facts{.mode = options.machine.mode,
                          .host = std::string{hosts::name_of(options.host)},
                          .seed = options.seed.value_or(std::random_device{}())};
  const Outcome outcome =
      outcome_of([&] { return run_machine(options, make_guest, host, health, facts); });

  if (!outcome.message.empty()) say(outcome.message);
  facts.exit_status = outcome.exit_status;
  facts.message = outcome.message;
  files.finish(facts);
  return outcome.exit_status;
}

int run_nested(const RunOptions& options, nested::Job job) {
  // The replicas and a checkpoint, and room for the logs and for that host's own kernel.
  job.memory =
      std::max(job.memory, (options.machine.replicas + 1) * options.memory.value_or(0) + kGiB);
  job.lone_guest = true;
  try {
    refuse_standby_in_nested_host(options);
    std::optional<control::ListeningSocket> socket;
    if (Fd listener = open_control_socket(options, socket)) {
      job.handover.emplace(kControlSocket, std::move(listener));
    }
    const auto debugger_socket = hand_over_debugger(options, job);
    return nested::relaunch(std::move(job));
  } catch (const std::exception& error) {
    say(error.what());
    Telemetry telemetry;
    control::RunFacts facts{.mode = options.machine.mode, .host = "nested"};
    facts.exit_status = status::kFailure;
    facts.message = error.what();
    control::RunFiles{telemetry, options.report, {}}.finish(facts);
    return status::kFailure;
  }
}

}  // namespace twinvm::launch
