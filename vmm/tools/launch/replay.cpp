#include "tools/launch/replay.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include "base/finally.h"
#include "base/private_file.h"
#include "tools/control/report.h"
#include "tools/gdb/replayed.h"
#include "tools/launch/debugging.h"
#include "tools/launch/recording.h"
#include "tools/launch/run.h"

namespace twinvm::launch {
namespace {

using replay::Replay;

struct OpenRecording {
  explicit OpenRecording(const std::string& path)
      : file(open_file(path, O_RDONLY)),
        reader(state::source_of(file.get(), path), state::Content::recording, path) {}

  Fd file;
  state::Reader reader;
};

hosts::Kind host_for_replay(const std::string& path, hosts::Kind option) {
  if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {
    fail("the recording {} is not a regular file", path);
  }
  OpenRecording recording{path};
  const replay::Provenance recorded = replay::read_provenance(recording.reader);
  const auto need = recorded.origin.booted ? hosts::Need::kernel : hosts::Need::program;
  return host_for_recording(option, need, recorded, recording.reader.version());
}

void print_again(int stream, ByteView text) {
  write_all(stream, text, "cannot print the guest's output");
}

Outcome play(const ReplayOptions& options, Replay::Progress& progress) {
  OpenRecording source{options.files.front()};
  replay::Recording recording{source.reader};
  const std::unique_ptr<cpu::System> system = hosts::open(options.run.host);
  system->imitate(recording.origin().processor);
  const std::unique_ptr<Guest> guest = state::revive(recording.origin());
  Replica replica{*system, *guest};
  cpu::Alarm alarm;
  NoDisturbance no_faults;
  const auto inferior =
      gdb::inspect(replica, std::bind_front(gdb::find_file_contents, std::ref(recording)));
  gdb::Trapper trapper{replica, *inferior, alarm, no_faults};
  Runner plain{replica, Role::leader, alarm, no_faults};
  const bool debugged = !options.run.gdb.empty();
  Replay replay{recording, debugged ? trapper : plain, host_patience(), print_again};
  const Finally note_progress{[&] { progress = replay.progress(); }};

  if (debugged) {
    if (const auto killed = debug_replay(options.run, replay, trapper)) return *killed;
  }
  Outcome outcome = replay.finish(options.verification());
  if (source.reader.next()) source.reader.damaged("there is more after the guest's end");
  if (options.verification() != Replay::Verification::none) {
    say(fmt::format(
        "verified: replays from the start and from {} checkpoints lead to digest {:016x}",
        replay.progress().restored, replay.progress().digest));
  }
  return outcome;
}

std::string replay_report(hosts::Kind host, const Outcome& outcome,
                          const Replay::Progress& progress, Telemetry& telemetry) {
  telemetry.count([&](Statistics& all) { all.checkpoints = progress.checkpoints; });
  control::Json report = control::report({.host = std::string{hosts::name_of(host)},
                                          .exit_status = outcome.exit_status,
                                          .message = outcome.message},
                                         telemetry);
  report["replay"] = {{"complete", progress.complete},
                      {"events", progress.events},
                      {"checkpoints_restored", progress.restored},
                      {"digest", fmt::format("{:016x}", progress.digest)}};
  return control::to_text(report, 2) + '\n';
}

}  // namespace

int replay_file(ReplayOptions options) {
  if (options.files.size() != 1) fail("give one recording, last: twinvm replay [options] FILE");
  if (!options.run.gdb.empty() && options.verification() != Replay::Verification::none) {
    fail("a replay cannot be verified and debugged at once");
  }
  const std::string& path = options.files.front();
  const std::string& report_path = options.run.report;
  if (std::error_code ignored; std::filesystem::equivalent(path, report_path, ignored)) {
    fail("the report would overwrite the recording {}", path);
  }
  const Fd report = report_path.empty() ? Fd{} : create_private(report_path, O_TRUNC);

  Telemetry telemetry;
  Replay::Progress progress;
  Outcome outcome;
  try {
    options.run.host = host_for_replay(path, options.run.host);
    if (options.run.host == hosts::Kind::nested) return run_nested(options.run);
    outcome = play(options, progress);
  } catch (const std::exception& error) {
    outcome = {status::kFailure, error.what()};
  }
  if (!outcome.message.empty()) say(outcome.message);
  if (report) {
    write_all(report.get(),
              bytes_of_text(replay_report(options.run.host, outcome, progress, telemetry)),
              report_path);
  }
  return outcome.exit_status;
}

}  // namespace twinvm::launch
