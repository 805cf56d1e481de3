#include "engine/rendezvous/budget.h"

#include <fmt/core.h>

#include "base/usage.h"
#include "engine/rendezvous/target.h"

namespace twinvm {
namespace {

constexpr int kSlowdown = 4;  // Shared caches and hardware threads can do this much.
constexpr Duration kSlack = 20ms;
constexpr Duration kShortestSlice = 5ms;
constexpr Duration kPerExit = 200us;
constexpr Duration kPerPageFault = 500us;  // Where the host must itself ask for the memory.
constexpr int kMostDiscount = 64;

}  // namespace

Budget::Budget(Duration leader_time, unsigned patience)
    : patience_(patience),
      slice_(std::max(leader_time / 2, kShortestSlice)),
      left_(kSlowdown * leader_time * patience),
      slack_(kSlack * patience) {}

cpu::Exit Budget::run(Runner& runner, Duration longest,
                      const std::function<ProbeLoad()>& probe_load) {
  if (slack_ <= 0s || most_ <= 0s) {
    throw Divergence{fmt::format("the {} did not arrive in time, and is at {:#x}",
                                 name_of(runner.role()), runner.replica().vcpu().regs().rip),
                     slack_ <= 0s ? Divergence::Kind::overrun : Divergence::Kind::hurried};
  }
  const Duration slice = std::min({slice_, longest, std::max<Duration>(most_, 1ms)});
  const Duration before = thread_cpu_time();
  cpu::Exit exit = runner.run(Clock::now() + slice);
  if (!kicked(exit) && !probe_load) return exit;

  // A virtual host can stall for a long time and count it as ours, but not beyond the alarm.
  const Duration spent = std::min(thread_cpu_time() - before, slice);
  const long faults = thread_page_faults();
  const ProbeLoad probe = probe_load ? probe_load() : ProbeLoad{};
  const Duration excused = kPerExit + kPerPageFault * (faults - page_faults_.value_or(faults));
  page_faults_ = faults;
  const Duration own = std::max(spent - excused, spent / kMostDiscount);
  most_ -= own;
  if (left_ <= 0s) {
    slack_ -= own;
    return exit;
  }
  // Whatever the probe costs, the leader needed a cycle or so for each turn of the loop.
  const Duration least = std::max<Duration>(probe.runs * 1ns / 2, own / kMostDiscount);
  left_ -= std::max(own - probe.cost * patience_, std::min(least, own));
  return exit;
}

cpu::Exit Budget::run_to_exit(Runner& runner) {
  for (;;) {
    cpu::Exit exit = run(runner);
    if (!kicked(exit)) return exit;
  }
}

}  // namespace twinvm
