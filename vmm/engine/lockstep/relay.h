#pragma once

#include "engine/lockstep/record.h"

// The two ends at which a pair's log passes to a pair on another host.

namespace twinvm {

/// Takes each step as soon as it is confirmed, and only once, however often it is replayed. Calls
/// never overlap, and hold up the follower.
class Outlet {
 public:
  virtual ~Outlet() = default;

  /// Both replicas have made this request. It takes effect when this returns.
  virtual void before(const Record::Call& call) = 0;

  virtual void after(const Record& step) = 0;

  /// The steps so far no longer lead to the guest as it is. Those that follow still hold all its
  /// requests.
  virtual void break_off() = 0;
};

/// Gives a leader the steps that were made elsewhere. It goes on by itself when they run out.
class Feed {
 public:
  /// Thrown by `take` where the steps were broken off. The guest has to be loaded again.
  struct Broken {};

  virtual ~Feed() = default;

  /// Nothing if there is none by `until`, or there will be no more.
  virtual std::optional<Record> take(Instant until) = 0;

  virtual bool has_run_out() const = 0;
};

}  // namespace twinvm
