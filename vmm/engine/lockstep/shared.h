#pragma once

#include <atomic>
#include <set>

#include "engine/lockstep/log.h"
#include "engine/lockstep/pace.h"
#include "engine/lockstep/side.h"
#include "engine/lockstep/state_stores.h"
#include "engine/lockstep/trail.h"
#include "world/host.h"

namespace twinvm {

/// What the replicas and recovery have in common.
struct Shared {
  Shared(Host& its_host, ras::Health& its_health, Duration interval, unsigned patience, bool spin)
      : host(its_host),
        health(its_health),
        telemetry(its_health.telemetry()),
        pace(interval, patience),
        log(spin) {}

  Host& host;
  ras::Health& health;
  Telemetry& telemetry;
  Pace pace;
  PagePool pool;
  Image image;             ///< The follower's, while the pair runs.
  std::mutex image_mutex;  ///< Lets the others' scrubbers read it.
  Log log;
  Trail trail;
  Chronicle* chronicle = nullptr;
  Script script;                         ///< The leader's, while the pair runs.
  std::set<VirtualAddress> cured;        ///< Traps that `script` may be older than.
  std::vector<StateStore> state_stores;  ///< Proven ones, which the leader makes traps.
  std::atomic<Duration::rep> unverified_work = 0;
  std::function<void()> on_patrol;  ///< The follower calls it now and then.

  std::function<void(Instant)> visitor;
  std::atomic<bool> visit_wanted = false;
  std::atomic<bool> visit_staged = false;  ///< The checkpoint that will serve it is in the log.

  std::atomic<bool> pause_wanted = false;
  /// One of three replicas is out. The others go on to a checkpoint, from which it is repaired.
  std::atomic<bool> regrouping = false;
  std::atomic<bool> release_wanted = false;
  /// Checksums of all the leader's pages, taken after the release was asked for. Set before that
  /// is.
  std::vector<Checksum> surveyed;
  /// The follower has committed the checkpoint of the release.
  std::atomic<bool> released = false;
  std::atomic<bool> leader_done = false;
};

/// Where a replica stands that has failed to make one of the leader's steps.
struct Stride {
  std::optional<Duration> ran;              ///< If it is within a stretch.
  std::optional<cpu::Exit> exit;            ///< That ended the stretch, and is not handled yet.
  std::optional<PhysicalAddress> borrowed;  ///< By a probe.
};

}  // namespace twinvm
