// Runs the engine under deterministic simulation. docs/simulation.md says how to use it.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/times.h>
#include <unistd.h>

#include <csignal>

#include "base/units.h"
#include "simulation/run.h"
#include "simulation/scheduler.h"

namespace twinvm::simulation {
namespace {

std::uint64_t current_seed = 0;

/// Each branch of recovery, and each way to end.
constexpr std::array kBranches{"rollback cause: transient",
                               "rollback cause: memory",
                               "rollback cause: core",
                               "rollback cause: instruction",
                               "rollback cause: checkpoint",
                               "rollback with a replay",
                               "follower only slow",
                               "waypoint reached",
                               "lease revoked",
                               "checkpoint lent",
                               "checkpoint given up",
                               "checkpoint within a string",
                               "divergence outvoted: leader",
                               "divergence outvoted: follower",
                               "divergence outvoted: witness",
                               "repair replica: leader",
                               "repair replica: follower",
                               "repair replica: witness",
                               "repair replica: image",
                               "error detector: patrol",
                               "error detector: scrub",
                               "error detector: watchdog",
                               "error detector: machine_check",
                               "removal action: drained",
                               "removal action: retired",
                               "switch mode: reliable",
                               "switch mode: performance",
                               "crash: torn write",
                               "recording: replayed",
                               "end: abandoned",
                               "end: page lost",
                               "end: answer lost",
                               "end: storm",
                               "trouble: primary crashes",
                               "trouble: standby crashes",
                               "trouble: primary freezes",
                               "trouble: standby freezes",
                               "trouble: partition",
                               "trouble: path dead one way",
                               "trouble: frame damaged",
                               "trouble: standby crashes in a takeover",
                               "trouble: standby freezes in a takeover",
                               "trouble: storage slow in a takeover",
                               "claim: primary wins",
                               "claim: primary loses",
                               "claim: standby wins",
                               "claim: standby loses",
                               "settled: not begun",
                               "settled: half done",
                               "settled: done",
                               "copy: made again",
                               "two hosts: taken over",
                               "two hosts: moved"};

int run_seeds(std::uint64_t first, std::uint64_t count) {
  constexpr std::uint64_t kRepeatEvery = 20;
  Marks marks;
  std::uint64_t faults = 0;
  Checksum trace = 0;
  for (current_seed = first; current_seed - first < count; ++current_seed) {
    const Result result = simulate(current_seed, marks, count == 1);
    faults += result.faults;
    trace = checksum(bytes_of(result.trace), trace);
    if (Marks again; current_seed % kRepeatEvery == 0 &&
                     simulate(current_seed, again, false).trace != result.trace) {
      violated("a second run took another course");
    }
  }
  for (const auto& [mark, times] : marks) fmt::print("{:>10}  {}\n", times, mark);
  for (const char* branch : kBranches) {
    if (marks[branch] == 0) fmt::print("never ran: {}\n", branch);
  }
  tms used{};
  ::times(&used);
  fmt::print("{} seeds and {} faults passed in {:.1f} s of processor time; trace {:016x}\n", count,
             faults,
             static_cast<double>(used.tms_utime + used.tms_stime) /
                 static_cast<double>(::sysconf(_SC_CLK_TCK)),
             trace);
  return 0;
}

}  // namespace

void violated(std::string_view reason) {
  fmt::print("FAILED: {}\nTo see it again: simulator {}\n", reason, current_seed);
  static_cast<void>(std::fflush(stdout));
  ::_exit(1);
}

}  // namespace twinvm::simulation

int main(int argc, char** argv) {
  using namespace twinvm;
  if (argc != 2 && argc != 3) {
    fmt::print(stderr, "usage: simulator SEED [COUNT]\n");
    return 2;
  }
  for (const int number : {SIGABRT, SIGSEGV}) {
    static_cast<void>(std::signal(number, [](int) { simulation::violated("the engine crashed"); }));
  }
  // The engine's warnings are of use for one seed only.
  if (argc == 3) ::dup2(::open("/dev/null", O_WRONLY), STDERR_FILENO);
  return simulation::run_seeds(parse_number(argv[1]), argc == 3 ? parse_number(argv[2]) : 1);
}
