#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <variant>

#include "engine/checkpoint/page_sums.h"
#include "engine/rendezvous/target.h"

namespace twinvm {

/// Why a pair stops running.
enum class Ending {
  guest,    ///< The guest has ended.
  pause,    ///< Both replicas stand at a committed checkpoint.
  release,  ///< The leader was verified, and has run on alone.
};

/// One step of a replica. The same steps from the same checkpoint give the same state.
struct Record {
  /// A processor ran to this exit, and the platform handled it.
  struct Exit {
    cpu::Registers regs{};
    Checksum cause = 0;
    bool inserted = false;  ///< Into a confirmed past, so it must not change what runs next.
  };

  /// The platform asked the World. An effect has no reply until the follower has matched it.
  struct Call {
    Request request;
    std::optional<Reply> reply;
    Checksum sum = 0;
    bool anticipated = false;

    void set_reply(Reply answer);
    /// Throws a Divergence if the record has been damaged.
    const Reply& verified_reply() const;
  };

  /// Nothing was left to run. Logged first, so that a corrupted sleep is seen before it is slept.
  struct Idle {
    Wakeup wakeup;
  };

  struct Attend {};

  /// An instruction that was proven to make the replicas diverge became a trap.
  struct Rewrite {
    PhysicalAddress address;
    Bytes trap;
  };

  /// A checkpoint: at the target, or without one right where the last record left the replica.
  struct Checkpoint {
    std::unique_ptr<Target> target;
    std::unique_ptr<Snapshot> staged;  ///< Until it is committed.
    std::optional<Ending> ending;
    std::optional<Instant> visit;  ///< When the leader stopped, if the visitor waits for this one.
    Duration work{};               ///< The leader's processor time in the epoch that this ends.
    Checksum digest = 0;           ///< Of RAM, as the PageSums takes it.
    Checksum state_sum = 0;        ///< Of the ReplicaState. Both are set when it is committed.
  };

  std::variant<Exit, Call, Idle, Attend, Rewrite, Checkpoint> body{Attend{}};
  Duration leader_time{};  ///< Processor time, if the step ran the guest.
  bool confirmed = false;  ///< Both replicas made this step once, and its effects have happened.
  bool given = false;      ///< From a recording, so a rollback keeps it even if it is unconfirmed.

  /// The memory that it holds, apart from a staged snapshot.
  std::size_t size() const;

  /// A copy, without a staged snapshot.
  Record clone() const;
};

/// Confirmed records that are to be made again after a rollback.
using Script = std::deque<Record>;

/// Records by their position, as a recording or the log has them.
class Steps {
 public:
  virtual ~Steps() = default;

  /// Null past the last one.
  virtual const Record* at(std::uint64_t position) = 0;
};

Record::Exit fingerprint(Replica& replica, const cpu::Exit& exit);

/// Lets the platform handle an exit that was logged as `logged`.
void handle(Replica& replica, const Record::Exit& logged, const cpu::Exit& exit);

// Each of these throws a Divergence unless the record says the same as the replica.

void expect_exit(const Record& record, const Record::Exit& exit);
void expect_call(const Record& record, const Request& request);

/// Makes a step that does not run the guest: Idle, Attend or Rewrite. `matched` is called once the
/// step is known to fit, before it is made.
void follow(const Record& record, Replica& replica, const std::function<void()>& matched);

}  // namespace twinvm
