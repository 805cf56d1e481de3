#include "rendezvous/budget.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include "rendezvous/target.h"

namespace twinvm {
namespace {

constexpr int kSlowdown = 4;  // Shared caches and hardware threads can do this much.
constexpr Duration kSlack = 20ms;
constexpr Duration kShortestSlice = 5ms;
constexpr Duration kPerExit = 200us;
constexpr Duration kPerProbeRun = 5ns;
constexpr Duration kPerPageFault = 500us;  // Where the host must itself ask for the memory.
constexpr int kMostDiscount = 6;

long page_faults() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

}  // namespace

Budget::Budget(Duration leader_time, unsigned patience)
    : patience_(patience),
      slice_(std::max(leader_time / 2, kShortestSlice)),
      left_((kSlowdown * leader_time + kSlack) * patience) {}

kvm::Exit Budget::run(Runner& runner, Duration longest,
                      const std::function<std::uint64_t()>& probe_runs) {
  if (left_ <= 0s) {
    throw Divergence{fmt::format("the {} did not arrive in time, and is at {:#x}",
                                 name_of(runner.role()), runner.replica().vcpu().regs().rip),
                     Divergence::Kind::overrun};
  }
  const Duration slice = std::min(slice_, longest);
  const Duration before = thread_cpu_time();
  kvm::Exit exit = runner.run(Clock::now() + slice);
  if (!std::holds_alternative<kvm::Kicked>(exit) && !probe_runs) return exit;

  // A virtual host can stall for a long time and count it as ours, but not beyond the alarm.
  const Duration spent = std::min(thread_cpu_time() - before, slice);
  const long faults = page_faults();
  const std::uint64_t runs = probe_runs ? probe_runs() : 0;
  const auto new_runs = static_cast<std::uint32_t>(runs - std::exchange(probe_runs_, runs));
  const Duration excused = kPerExit + kPerProbeRun * patience_ * new_runs +
                           kPerPageFault * (faults - page_faults_.value_or(faults));
  page_faults_ = faults;
  left_ -= std::max<Duration>(spent - excused, spent / kMostDiscount);
  return exit;
}

kvm::Exit Budget::run_to_exit(Runner& runner) {
  for (;;) {
    kvm::Exit exit = run(runner);
    if (!std::holds_alternative<kvm::Kicked>(exit)) return exit;
  }
}

}  // namespace twinvm
