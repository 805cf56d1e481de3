#include "tools/launch/saving.h"

#include <csignal>

#include "base/finally.h"
#include "storage/durable/group.h"
#include "storage/durable/rewind.h"
#include "storage/durable/saver.h"
#include "storage/durable/transfer.h"

namespace twinvm::launch {
namespace {

constexpr Duration kDefaultSaveEvery = 10s;

durable::Directory locked_directory(const RunOptions& options) {
  durable::Directory directory{options.checkpoint_dir};
  if (options.resume) {
    directory.lock();
  } else {
    directory.claim();
  }
  return directory;
}

durable::RewindOptions rewind_options(const RunOptions::Resume& resume) {
  durable::RewindOptions options{.again = resume.again};
  for (const std::filesystem::path path : resume.accepted) {
    const std::filesystem::path whole = weakly_canonical(absolute(path));
    options.accepted.insert(path == world::kInheritedPipes ? path
                            : whole.has_filename()         ? whole
                                                           : whole.parent_path());
  }
  return options;
}

void keep_counts(const durable::Counts& counts, ras::Health& health) {
  health.telemetry().count([&](Statistics& all) { all = counts.statistics; });
  for (const auto& [part, errors] : counts.parts) health.recall(part, errors);
}

void await_visit(std::future<void> visit) {
  try {
    visit.get();
  } catch (const std::future_error&) {
    fail("the guest has ended");
  }
}

}  // namespace

struct SavingOption::Parts {
  Parts(const RunOptions& options, HostWorld& its_host)
      : host(its_host),
        directory(locked_directory(options)),
        log(directory.journal()),
        debugged(!options.gdb.empty()) {}
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;
  ~Parts() {
    host.set_journal(nullptr);
    directory.clear_false_start();
  }

  HostWorld& host;
  durable::Directory directory;
  durable::ChangeLog log;
  std::optional<durable::Journal> journal;
  std::optional<durable::Chain> chain;
  std::optional<durable::Series> series;
  std::optional<durable::Saver> saver;
  Machine* machine = nullptr;
  const bool debugged;
  std::atomic<bool> suspending = false;
  bool suspended = false;
};

SavingOption::SavingOption(const RunOptions& options, const Guest& guest, cpu::System& system,
                           HostWorld& host, ras::Health& health, Machine::Settings& settings) {
  if (options.checkpoint_dir.empty()) {
    if (options.save_every) fail("--save-every needs --checkpoint-dir");
    return;
  }
  parts_ = std::make_unique<Parts>(options, host);
  Parts& parts = *parts_;
  if (options.resume) {
    const std::optional<durable::GroupMark> group = settle_group(parts.directory);
    const durable::Chain& chain =
        parts.chain.emplace(parts.directory, group ? std::optional{group->number} : std::nullopt);
    if (chain.first().run != options.resume->run) {
      fail("{} holds checkpoints of more than one run", options.checkpoint_dir);
    }
    keep_counts(chain.last().header.counts, health);
    system.imitate(chain.last().origin->processor);
    durable::RewindOptions how = rewind_options(*options.resume);
    how.again = how.again || group;  // The other members need it, even if it had come to its end.
    rewind(parts.directory, chain, parts.log, host, how);
    settings.load = [&chain, &host](Replica& replica) {
      chain.load(replica);
      // That can take long enough for a kernel to think that it has stalled.
      host.continue_clocks(chain.last().world);
    };
  } else {
    parts.log.cut(0);
  }
  durable::Journal& journal = parts.journal.emplace(parts.log);
  if (parts.chain) journal.continue_from(parts.chain->last().world);
  host.set_journal(&journal);

  const Duration period = options.save_every.value_or(kDefaultSaveEvery);
  parts.series.emplace(
      durable::Series::Parts{parts.directory, journal, host, health,
                             std::make_shared<state::Origin>(state::origin_of(guest, system))},
      durable::Settings{.interval = settings.interval,
                        .save_every = period,
                        .memory = options.memory,
                        .allow_switch = options.allow_switch,
                        .network = options.network,
                        .forwards = options.forwards},
      parts.chain ? &parts.chain->first() : nullptr);
  parts.saver.emplace(
      *parts.series, journal, health.telemetry(), period,
      [&parts](Visitor visitor) { return parts.machine->visit(std::move(visitor)); });
}

SavingOption::~SavingOption() = default;

Outcome SavingOption::run(Machine& machine) {
  if (!parts_) return machine.run();
  Parts& parts = *parts_;
  durable::Saver& saver = parts.saver.value();
  parts.machine = &machine;
  machine.visit([&](const Still& still) { saver.start(still, !parts.chain); });
  const Finally stop{[&] { saver.stop(); }};
  Outcome outcome = machine.run();
  saver.stop();

  const std::optional<Still> still = machine.remains();
  if (!parts.suspending || !still) return outcome;
  if (is_in_group(parts.directory)) {
    parts.suspended = true;
    outcome.message =
        "the guest is not saved on its own: `twinvm resume` goes back to its group's checkpoint";
    return outcome;
  }
  parts.host.hurry_output();
  try {
    saver.save_last(*still);
  } catch (const LostCopy&) {
    throw;
  } catch (const std::exception& error) {
    fail("cannot save the guest before it ends: {}", error.what());
  }
  parts.suspended = true;
  outcome.message =
      fmt::format("the guest is saved in {}, for `twinvm resume`", parts.directory.path().native());
  return outcome;
}

void SavingOption::finish(const Outcome& outcome) {
  // One that was told to end, or was killed, may well be wanted again.
  if (!parts_ || parts_->machine->remains() || outcome.exit_status >= status::kSignalBase) return;
  try {
    parts_->journal.value().sync_files();
    parts_->directory.set_ending(outcome.exit_status);
  } catch (const Error& error) {
    say(fmt::format("cannot note that the guest has ended: {}", error.what()));
  }
}

bool SavingOption::suspended() const { return parts_ && parts_->suspended; }

std::shared_future<void> SavingOption::request() {
  if (is_in_group(parts_->directory))
    fail("the guest is in a group, and only `twinvm group checkpoint` saves it");
  return parts_->saver.value().request();
}

control::Json SavingOption::take_group_step(const std::string& step,
                                            const control::Json& arguments) {
  const durable::Directory& directory = parts_->directory;
  if (step == "save") {
    if (!parts_->machine->status().paused) fail("the guest must be paused first");
    if (parts_->host.has_connections()) {
      fail(
          "the program has a connection to the outside, which would be reset when it is resumed. "
          "Programs of a group can talk by UDP, and booted guests in any way");
    }
    parts_->saver.value().request().get();
    mark_prepared(directory, {arguments.at("id"), arguments.at("members"), arguments.at("decider"),
                              directory.list().rbegin()->first});
    return control::Json::object();
  }
  if (step == "decide") {
    mark_whole(directory, arguments.at("id"));
  } else if (step != "settle") {
    fail("'{}' is not a step of a group's checkpoint", step);
  }
  const durable::GroupMark last = settle_group(directory).value_or(durable::GroupMark{});
  return {{"directory", directory.path()}, {"id", last.id}, {"members", last.members}};
}

bool SavingOption::suspend(Machine& machine) {
  // While gdb has the guest, nothing can be saved.
  if (!parts_ || (parts_->debugged && !parts_->saver.value().started())) return false;
  parts_->suspending = true;
  machine.request_end({status::kSignalBase + SIGTERM});
  parts_->host.hurry_output();
  return true;
}

void save_state(const Fd& to, Machine& machine, const Guest& guest, const cpu::System& system,
                HostWorld& host) {
  await_visit(machine.visit([&](const Still& still) {
    durable::send_guest(to, still, state::origin_of(guest, system), host);
  }));
}

void load_state(const Fd& from, Machine& machine, const Guest& guest, HostWorld& host) {
  bool reliable = false;
  await_visit(machine.replace([&](const Still& still) {
    try {
      reliable = durable::receive_guest(from, still.replica, guest, host);
    } catch (const durable::HalfLoaded& error) {
      machine.request_end({status::kFailure, error.what()});
      throw;
    }
  }));
  machine.request_mode(reliable ? Mode::reliable : Mode::performance);
}

}  // namespace twinvm::launch
