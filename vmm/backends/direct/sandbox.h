#pragma once

#include <deque>

#include "backends/direct/context.h"
#include "backends/direct/thread.h"
#include "base/mapping.h"

namespace twinvm::direct {

/// The confined process of one replica, with a thread for each processor. At first it holds nothing
/// but the stub. RDTSC faults in it, and so does CPUID if that is asked for.
class Sandbox {
 public:
  static constexpr unsigned kMostCpus = Stub::kMostDesks - 1;

  /// Throws an Error that says what the host has refused.
  Sandbox(const Fd& ram, unsigned cpus, bool trap_cpuid);

  bool lost() const { return process_.ended(); }

  Thread& thread(unsigned cpu) { return threads_.at(1 + cpu); }
  Context& context(unsigned cpu) { return contexts_.at(cpu); }

  /// A thread that runs no guest code, and so can always perform.
  Thread& helper() { return threads_.front(); }

 private:
  Stub& stub() const { return *reinterpret_cast<Stub*>(mapping_.bytes().data()); }
  const Fd& program();
  void set_up(unsigned cpus, bool trap_cpuid);

  Fd file_;
  Mapping mapping_;
  HostProcess process_;
  std::deque<Thread> threads_;
  std::deque<Context> contexts_;
};

}  // namespace twinvm::direct
