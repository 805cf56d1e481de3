#include "tools/campaign/monitor_trial.h"

#include <unistd.h>

#include <climits>
#include <thread>

#include "base/child.h"
#include "base/units.h"
#include "tools/campaign/outputs.h"
#include "tools/campaign/text.h"
#include "tools/inject/own_memory.h"

namespace twinvm::campaign {
namespace {

Bytes contents_of(const Fd& file) { return read_file(path_to_descriptor(file.get())); }

Fd file_with(ByteView bytes) {
  Fd file = memory_file();
  write_all(file.get(), bytes, "the guest's input");
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

experiment::Output output_of(int exit_status, Bytes text) {
  return {exit_status, {{"stdout", {{0, std::move(text)}}}}};
}

const Bytes& text_in(const experiment::Output& output) { return output.written.at("stdout").at(0); }

}  // namespace

class MonitorTrial::Run {
 public:
  explicit Run(const MonitorTrial& trial)
      : in_(file_with(trial.input_)),
        monitor({.arguments = arguments_for(trial),
                 .descriptors = {{STDIN_FILENO, in_.get()},
                                 {STDOUT_FILENO, out_.get()},
                                 {STDERR_FILENO, errors_.get()}}}) {}

  experiment::Output output() { return output_of(shell_status(monitor.wait()), contents_of(out_)); }

  std::string last_message() const {
    const std::string all{trim(text_of(contents_of(errors_)))};
    return all.substr(all.rfind('\n') + 1, kKiB);
  }

 private:
  /// On the direct back end, the guest's RAM is no part of the monitor's heap.
  static std::vector<std::string> arguments_for(const MonitorTrial& trial) {
    const Subject& subject = trial.definition_.subject;
    std::vector<std::string> words{std::filesystem::read_symlink("/proc/self/exe"),
                                   "exec",
                                   "--host",
                                   "direct",
                                   "--overlay",
                                   "--core",
                                   "none",
                                   "--mode",
                                   std::string{name_of(trial.mode_)},
                                   "--interval",
                                   fmt::format("{}us", subject.interval / 1us),
                                   "--cpus",
                                   std::to_string(subject.cpus),
                                   "--cpu",
                                   subject.cpu};
    if (subject.memory != 0)
      words.insert(words.end(), {"--memory", fmt::format("{}K", subject.memory / kKiB)});
    words.emplace_back("--");
    words.insert(words.end(), subject.command.begin(), subject.command.end());
    return words;
  }

  Fd in_;
  Fd out_ = memory_file();
  Fd errors_ = memory_file();

 public:
  const Instant start = Clock::now();
  Child monitor;
};

MonitorTrial::MonitorTrial(const Definition& definition, Bytes input,
                           const experiment::Output& golden, Mode mode)
    : definition_(definition), input_(std::move(input)), mode_(mode) {
  const Pieces& printed = written_to(golden, "stdout");
  golden_ = output_of(golden.exit_status, printed.empty() ? Bytes{} : printed.begin()->second);

  Run run{*this};
  double pages = 0, looks = 0;
  for (Duration gap = 1ms; !run.monitor.wait_until(Clock::now() + gap);
       gap = std::max(gap, (Clock::now() - run.start) / 20)) {
    pages += static_cast<double>(inject::heap_pages(run.monitor.pid()).size()) * to_seconds(gap);
    looks += to_seconds(gap);
  }
  space_ = {"monitor", looks > 0 ? pages / looks * kPageSize * CHAR_BIT : 0,
            to_seconds(Clock::now() - run.start)};
  if (run.output() != golden_) {
    fail(
        "the target 'monitor' needs a program whose stdout and status are the same each time, and "
        "a run without a fault gave others{}{}",
        run.last_message().empty() ? "" : ": ", printable(run.last_message()));
  }
}

Row MonitorTrial::run(std::uint64_t number, std::int64_t golden,
                      const experiment::Judge& judge) const {
  constexpr unsigned kMostTries = 100;
  // The run that was measured may have been a quick one.
  const auto longest = std::chrono::duration_cast<Duration>(2 * space_.seconds * 1s);
  inject::Random random{checksum(bytes_of(number), definition_.seed)};
  experiment::Result result{.number = number, .target = "monitor", .place = "monitor"};
  std::optional<Run> run;
  for (unsigned tries = 0; !result.address; ++tries) {
    if (tries == kMostTries) fail("the monitor ends before a fault can be placed in it");
    run.emplace(*this);
    result.at = Duration{random() % longest.count()};
    if (definition_.model.fault == "null") break;
    if (run->monitor.wait_until(run->start + result.at)) continue;
    const auto flip = inject::flip_in_heap(run->monitor.pid(), random);
    if (!flip) continue;
    result.address = VirtualAddress{flip->address};
    result.bits = {flip->bit};
  }

  const bool ended = run->monitor.wait_until(Clock::now() + 10 * longest + 10s).has_value();
  if (!ended) run->monitor.signal(SIGKILL);
  const experiment::Output& output = result.output.emplace(run->output());
  const bool wrong = !text_of(text_in(golden_)).starts_with(text_of(text_in(output)));
  const bool claims_success = output.exit_status == 0 || output.exit_status == golden_.exit_status;
  if (output == golden_ || (judge && judge(golden_, output))) {
    result.verdict = Verdict::masked;
  } else if (wrong || claims_success) {
    result.verdict = Verdict::sdc;
    result.detail = "stdout differs";
  } else {
    result.verdict = !ended                                       ? Verdict::hang
                     : output.exit_status == status::kUnrecovered ? Verdict::unrecovered
                                                                  : Verdict::crash;
    result.detail = fmt::format("status {}. {}", output.exit_status, run->last_message());
  }
  return make_row(mode_, golden, golden_, std::move(result));
}

Workshop MonitorTrial::workshop(std::int64_t golden, const Equipment& equipment) const {
  const Bench bench = [=, this](std::uint64_t number) {
    return run(number, golden, equipment.judge);
  };
  return {.jobs = equipment.job_count(),
          .make_bench = [bench](unsigned /*job*/) { return Bench{bench}; }};
}

}  // namespace twinvm::campaign
