#include "tools/launch/recording.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "storage/replay/recording.h"

namespace twinvm::launch {

/// An older recording is kept until the guest has been loaded and there is something to write.
class RecordingFile {
 public:
  explicit RecordingFile(std::string path)
      : path_(std::move(path)),
        is_new_(!std::filesystem::exists(std::filesystem::symlink_status(path_))),
        fd_(open_file(path_, O_WRONLY | O_CREAT, kOwnerOnly)) {}
  RecordingFile(const RecordingFile&) = delete;
  RecordingFile& operator=(const RecordingFile&) = delete;
  ~RecordingFile() {
    if (is_new_ && !begun_) ::unlink(path_.c_str());
  }

  void begin() {
    begun_ = true;
    if (!std::filesystem::is_regular_file(path_)) return;
    checked(::fchmod(fd_.get(), kOwnerOnly), path_);
    checked(::ftruncate(fd_.get(), 0), path_);
  }

  /// The guest's work is worth more than its recording, so a failure does not stop it.
  void write(ByteView bytes) {
    try {
      if (!failed_) write_all(fd_.get(), bytes, path_);
    } catch (const Error& error) {
      failed_ = true;
      say(fmt::format("{}; the recording ends here, and the guest runs on", error.what()));
    }
  }

 private:
  /// A recording holds all that the guest read.
  static constexpr mode_t kOwnerOnly = S_IRUSR | S_IWUSR;

  std::string path_;
  bool is_new_;
  Fd fd_;
  bool begun_ = false;
  bool failed_ = false;
};

struct RecordingOption::Parts final : Historian {
  Parts(const std::string& path, state::Origin its_origin, std::string_view its_host)
      : file(path), origin(std::move(its_origin)), host(its_host) {}

  void begin(const Image& image) override {
    file.begin();
    writer.emplace([this](ByteView bytes) { file.write(bytes); }, state::Content::recording);
    recorder.emplace(*writer, origin, host).begin(image);
  }

  void append(const Record& record) override { recorder->append(record); }

  RecordingFile file;
  state::Origin origin;
  std::string_view host;
  std::optional<state::Writer> writer;
  std::optional<replay::Recorder> recorder;
};

hosts::Kind host_for_recording(hosts::Kind wanted, hosts::Need need,
                               const replay::Provenance& recorded, std::uint32_t version) {
  // Its processor is QEMU's, which differs in small ways that a guest can see.
  if (wanted == hosts::Kind::automatic && recorded.host == "nested" && !nested::inside()) {
    say("this was recorded in the nested host, so it is replayed there");
    return hosts::Kind::nested;
  }
  // The first version holds each exit just as KVM showed it.
  const bool for_kvm = version == 1 && need == hosts::Need::program;
  return hosts::choose(wanted, for_kvm ? hosts::Need::program_on_kvm : need,
                       recorded.origin.processor);
}

RecordingOption::RecordingOption(const RunOptions& options, const Guest& guest,
                                 const cpu::System& system, Machine::Settings& settings) {
  if (options.record.empty()) return;
  if (!options.gdb.empty()) {
    fail("a run under gdb cannot be recorded; record it first, and use twinvm replay --gdb");
  }
  parts_ = std::make_unique<Parts>(options.record, state::origin_of(guest, system),
                                   hosts::name_of(options.host));
  if (std::exchange(settings.mode, Mode::reliable) != Mode::reliable) {
    say("a recording is the log of two replicas, so this run is in reliable mode");
  }
  settings.historian = parts_.get();
}

RecordingOption::~RecordingOption() = default;

void RecordingOption::finish(const Outcome& outcome) {
  if (!parts_ || !parts_->recorder) return;
  parts_->recorder->finish(outcome);
  parts_->writer->finish();
}

}  // namespace twinvm::launch
