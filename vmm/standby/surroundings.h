#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/clock.h"

// All that the protocol needs of the machine, so that the simulator can stand in for it.

namespace twinvm::standby {

/// One connection between the two hosts. It carries messages whole and in order, or fails.
class Wire {
 public:
  static constexpr std::size_t kLargestMessage = 68 * kKiB;

  virtual ~Wire() = default;

  // One thread may send while another receives. Each throws an Error if the wire has failed, or has
  // stood still for `patience`.
  virtual void send(ByteView message, Duration patience) = 0;
  virtual Bytes receive(Duration patience) = 0;

  /// Makes it fail. Any thread may call.
  virtual void cut() = 0;
};

/// Makes a wire to an address, or throws an Error.
using Dial = std::function<std::unique_ptr<Wire>(const std::string& address, Duration patience)>;

/// Names one primary's agreement with one standby.
using Pact = std::uint64_t;

enum class Party { primary, standby };

/// Decides which host goes on when the two have lost each other.
class Arbiter {
 public:
  virtual ~Arbiter() = default;

  /// A new pact, which neither party has claimed.
  virtual Pact open() = 0;
  virtual bool is_open(Pact pact) = 0;

  /// Whether this party was the first to ask. It waits for as long as that cannot be told.
  virtual bool claim(Pact pact, Party party) = 0;

  /// Neither party is going to ask, or to ask again.
  virtual void forget(Pact pact) = 0;
};

/// Ends this process at a set time, even if it is stopped. That is what keeps a primary that has
/// been frozen from writing after its standby has taken over.
class Fence {
 public:
  virtual ~Fence() = default;

  /// With kNever there is no such time.
  virtual void set(Instant time) = 0;

  /// Ends it now, because the standby has the guest.
  virtual void close() = 0;
};

}  // namespace twinvm::standby
