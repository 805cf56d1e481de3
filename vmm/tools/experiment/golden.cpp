#include "tools/experiment/golden.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/cores.h"
#include "base/format/serial.h"
#include "engine/lockstep/pair.h"
#include "tools/experiment/contents.h"

namespace twinvm::experiment {
namespace {

constexpr state::Tag kBanks = state::tag("bank");
constexpr state::Tag kNamedFiles = state::tag("elfs");
constexpr state::Tag kPoint = state::tag("pont");

/// Puts files in memory in the place of the standard descriptors while it lives.
class PrivateStreams {
 public:
  explicit PrivateStreams(ByteView input) {
    for (int fd = 0; fd < std::ssize(saved_); ++fd) {
      saved_[fd] = Fd{::fcntl(fd, F_DUPFD_CLOEXEC, saved_.size())};
    }
    for (int fd = 0; fd < std::ssize(saved_); ++fd) {
      Fd file{checked(::memfd_create("stream", 0), "memfd_create")};
      if (fd == STDIN_FILENO) write_all(file.get(), input, "the guest's input");
      ::lseek(file.get(), 0, SEEK_SET);
      if (checked(::dup2(file.get(), fd), "dup2") == file.get()) file.release();
    }
  }
  PrivateStreams(const PrivateStreams&) = delete;
  PrivateStreams& operator=(const PrivateStreams&) = delete;

  ~PrivateStreams() {
    for (int fd = 0; fd < std::ssize(saved_); ++fd) ::dup2(saved_[fd].get(), fd);
  }

 private:
  std::array<Fd, 3> saved_;
};

/// The run is made by a pair, so it is known to be free of faults.
Bytes record_run(cpu::System& system, const Golden::GuestMaker& make_guest, ByteView input,
                 const Golden::Settings& settings) {
  const PrivateStreams streams{input};
  HostWorld host{{.overlay = true}};
  const std::unique_ptr<Guest> guest = make_guest(host);
  system.choose(settings.cpu, guest->booted());
  Bytes bytes;
  state::Writer writer{state::sink_of(bytes), state::Content::recording};
  replay::Recorder recorder{writer, state::origin_of(*guest, system)};

  Telemetry telemetry;
  ras::Health health{telemetry};
  NoDisturbance sound;
  Replica leader{system, *guest};
  std::array<Worker, 2> workers;
  leader.connect(host);
  workers[0].start([&] { leader.platform().load(); }).get();
  Pair pair{{system, *guest, host, health, sound, leader, {&workers[0], &workers[1]}},
            {settings.interval, settings.patience, usable_cores(), &recorder}};
  pair.form();
  pair.run();
  const Outcome& outcome = leader.platform().outcome().value();
  host.finish(outcome.exit_status);
  // The program was stopped, so this is not its result.
  if (outcome.exit_status == status::kFailure && !outcome.message.empty())
    throw Error(outcome.message);
  recorder.finish(outcome);
  writer.finish();
  return bytes;
}

Snapshots read_snapshots(state::Reader& reader) {
  Snapshots snapshots;
  deserialise_as(reader.version(), reader.expect(kBanks), snapshots.banks);
  while (const auto chunk = reader.next()) {
    if (chunk->tag == kNamedFiles) deserialise_as(reader.version(), chunk->data, snapshots.files);
    if (chunk->tag == kPoint)
      deserialise_as(reader.version(), chunk->data, snapshots.points.emplace_back());
  }
  if (snapshots.points.empty()) reader.damaged("it has no points");
  return snapshots;
}

}  // namespace

void Golden::record(cpu::System& system, const GuestMaker& make_guest, ByteView input,
                    const Settings& settings, const state::Sink& sink) {
  const Bytes run = record_run(system, make_guest, input, settings);
  state::Reader reader{state::source_of(run), state::Content::recording, "the golden run"};
  replay::Recording recording{reader};
  const std::unique_ptr<Guest> guest = state::revive(recording.origin());
  Snapshots snapshots;
  Worker worker;
  const auto sample = [&] {
    snapshots =
        take_snapshots(system, *guest, recording, worker, settings.points, settings.patience);
  };
  worker.start(sample).get();

  state::Writer writer{sink, state::Content::golden_run};
  state::Reader again{state::source_of(run), state::Content::recording, "the golden run"};
  while (const auto chunk = again.next()) writer.write(chunk->tag, chunk->data);
  writer.write(kBanks, serialise(snapshots.banks));
  writer.write(kNamedFiles, serialise(snapshots.files));
  for (const Point& point : snapshots.points) writer.write(kPoint, serialise(point));
  writer.finish();
}

Golden::Contents::Contents(std::unique_ptr<cpu::System> back_end, const state::Source& source,
                           std::string name)
    : reader(source, state::Content::golden_run, std::move(name)),
      recording(reader),
      records(recording.read_all()),
      timeline(timeline_of(records)),
      snapshots(read_snapshots(reader)),
      knowledge(records),
      output(knowledge.files.output(recording.outcome()->exit_status)),
      system(std::move(back_end)),
      guest(state::revive(recording.origin())),
      symbols(guest->symbols()) {
  system->imitate(recording.origin().processor);
  // Another build's names would send faults to the wrong addresses, and put the blame there.
  changed_files = symbols.forget_changed(snapshots.files);
  for (const std::string& path : changed_files) {
    say(fmt::format("{} is not as in the golden run, so its symbols and sections are unknown",
                    path));
  }
}

Golden::Golden(std::unique_ptr<cpu::System> system, const state::Source& source, std::string name)
    : contents_(std::make_unique<Contents>(std::move(system), source, std::move(name))) {}

Golden::~Golden() = default;

Duration Golden::duration() const { return contents_->timeline.back(); }
std::size_t Golden::point_count() const { return contents_->snapshots.points.size() - 1; }
const Output& Golden::output() const { return contents_->output; }

}  // namespace twinvm::experiment
