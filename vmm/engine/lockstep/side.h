#pragma once

#include "backends/x86/decoder.h"
#include "engine/checkpoint/scrubber.h"
#include "engine/replica/runner.h"
#include "engine/replica/worker.h"

namespace twinvm {

/// One replica of a pair, with the thread and tools that are its own.
struct Side {
  Side(Replica& its_replica, Role role, Worker& its_worker, Disturbance& disturbance,
       Scrubber::Store store)
      : replica(its_replica),
        worker(its_worker),
        runner(its_replica, role, its_worker.alarm(), disturbance),
        sums(its_replica.memory()),
        scrubber(its_replica, sums, name_of(role), store, role == Role::follower) {}

  /// Does what is due between two runs of the guest: it lets faults happen, takes in memory errors,
  /// and patrols. Returns when to call again. Throws a Divergence for a page that only a rollback
  /// can repair. For `pristine`, see Scrubber.
  Instant tend(bool pristine);

  /// Makes the pages that the host has lost readable, and adds them to `lost`.
  void give_up_poisoned_pages();

  Replica& replica;
  Worker& worker;
  Runner runner;
  PageSums sums;
  Scrubber scrubber;
  x86::Decoder decoder;
  unsigned core = 0;
  std::vector<PageNumber> lost;  ///< To be reported once a rollback has restored them.
};

}  // namespace twinvm
