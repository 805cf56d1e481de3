#pragma once

#include <functional>
#include <optional>

#include "world/world.h"

namespace twinvm {

/// The far side of the World, as the engine sees it. Any thread may call.
///
/// A request from a leader may be the work of a fault, so it takes one of two paths:
///
///     anticipate → a reply    the leader runs on; later confirm, or else retract
///     anticipate → nothing    the leader waits until the follower has matched it; then carry_out
///
/// A lone replica uses `call` for everything.
class Host : public World {
 public:
  Reply call(Request request) final { return carry_out(request); }

  /// The same, from the caller's own bytes, so that it can check afterwards what was used.
  virtual Reply carry_out(Request& request) = 0;

  /// Answers on the leader's word alone, if that can be taken back: a query, a read that can be put
  /// back, or a write that is promised now and made on confirmation.
  virtual std::optional<Reply> anticipate(const Request& request) = 0;

  /// The follower has matched the oldest anticipated request, and this is its copy. Never blocks on
  /// a peer.
  virtual void confirm(const Request& request) = 0;

  /// Takes back every unconfirmed request, newest first: bytes, packets and events are put back,
  /// handles closed, and promised writes forgotten.
  virtual void retract() = 0;

  /// When a time on the World's clock comes on this process's. They differ for a resumed guest.
  virtual Instant own_time(Instant time) const { return time; }

  /// Waits until something in `wakeup` is due or an OutsideEvent is waiting, and then returns true.
  /// Returns false at `limit`, which may have passed already, or when `interrupt_wait` is called.
  virtual bool wait(const Wakeup& wakeup, Instant limit) = 0;

  /// Ends the current wait, or else the next one that would block.
  virtual void interrupt_wait() = 0;

  /// Queues an event for the guest, ends any wait, and calls the listener.
  virtual void post(OutsideEvent event) = 0;

  /// Whether an event is waiting. Cheap enough for every exit.
  virtual bool has_events() const = 0;

  /// Sets what `post` calls. Once this returns, the previous listener is no longer running.
  virtual void listen(std::function<void()> listener) = 0;

  /// Waits until all confirmed output has left. Throws an Error if some was lost and the guest,
  /// which ended with `exit_status`, cannot be said to have known.
  virtual void finish(int exit_status) = 0;
};

}  // namespace twinvm
