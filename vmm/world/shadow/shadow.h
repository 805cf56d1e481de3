#pragma once

#include "world/request.h"

// How a standby's World keeps in step with the primary's. The bytes that pass between the two are
// their own affair.

namespace twinvm::world {

/// The primary's side. It is called between confirmed requests, and never twice at once.
class Caster {
 public:
  virtual ~Caster() = default;

  /// All that the confirmed requests have led to.
  virtual Bytes describe() = 0;

  /// What the standby must know of a request that is about to take effect.
  virtual Bytes before(const Request& request) = 0;

  /// The same for any request once it has been served. What it has done outlasts this host from
  /// then on.
  virtual Bytes after(const Request& request, const Reply& reply) = 0;
};

/// The standby's side. Until it takes over, it changes nothing that another could see. Any call may
/// throw an Error that says why it cannot follow.
class Shadow {
 public:
  virtual ~Shadow() = default;

  virtual void begin(ByteView description) = 0;

  /// The primary will serve this request once the call has returned, and no other until `follow`.
  virtual void expect(const Request& request, ByteView note) = 0;

  virtual void follow(const Request& request, const Reply& reply, ByteView note) = 0;

  /// Names what the guest is using and would lose by a takeover. Empty if there is no such thing.
  virtual std::string obstacle() = 0;

  /// Makes this the guest's World. The primary must have stopped for good.
  virtual void take_over() = 0;

  /// After that: serves what the primary has left undone of the request that was expected.
  virtual Reply settle(const Request& request) = 0;
};

/// Whether serving a request may show outside the guest. `promised` is its reply, if it has one
/// already.
bool shows_outside(const Request& request, const std::optional<Reply>& promised);

}  // namespace twinvm::world
