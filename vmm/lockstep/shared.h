#pragma once

#include <atomic>
#include <set>

#include "checkpoint/image.h"
#include "lockstep/log.h"
#include "lockstep/pace.h"
#include "replica/runner.h"
#include "replica/worker.h"
#include "telemetry/telemetry.h"
#include "world/host.h"
#include "x86/decoder.h"

namespace twinvm {

/// One replica of a pair, with the thread and tools that are its own.
struct Side {
  Side(Replica& its_replica, Role role, Worker& its_worker, Disturbance& disturbance)
      : replica(its_replica),
        worker(its_worker),
        runner(its_replica, role, its_worker.alarm(), disturbance),
        ledger(its_replica.memory()) {}

  Replica& replica;
  Worker& worker;
  Runner runner;
  Ledger ledger;
  x86::Decoder decoder;
};

/// What the leader, the follower and recovery have in common.
struct Shared {
  Shared(Host& its_host, Telemetry& its_telemetry, Duration interval, unsigned patience, bool spin)
      : host(its_host), telemetry(its_telemetry), pace(interval, patience), log(spin) {}

  Host& host;
  Telemetry& telemetry;
  Pace pace;
  PagePool pool;
  Image image;  ///< The follower's, while the pair runs.
  Log log;
  Chronicle* chronicle = nullptr;
  Script script;                   ///< The leader's, while the pair runs.
  std::set<VirtualAddress> cured;  ///< Traps that `script` may be older than.

  std::function<void(Instant)> visitor;
  std::atomic<bool> visit_wanted = false;
  std::atomic<bool> visit_staged = false;  ///< The checkpoint that will serve it is in the log.

  std::atomic<bool> pause_wanted = false;
  std::atomic<bool> release_wanted = false;
  /// Checksums of all the leader's pages, taken after the release was asked for. Set before that
  /// is.
  std::vector<Checksum> surveyed;
  /// The follower has committed the checkpoint of the release.
  std::atomic<bool> released = false;
  std::atomic<bool> leader_done = false;
};

}  // namespace twinvm
