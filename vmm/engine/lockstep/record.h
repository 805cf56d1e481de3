#pragma once

#include <deque>
#include <memory>
#include <variant>

#include "engine/checkpoint/image.h"
#include "engine/rendezvous/target.h"

namespace twinvm {

/// Why a pair stops running.
enum class Ending {
  guest,      ///< The guest has ended.
  pause,      ///< The replicas stand at a committed checkpoint.
  release,    ///< The leader was verified, and has run on alone.
  abandoned,  ///< It was told to stop at once.
};

/// One step of a replica. The same steps from the same checkpoint give the same state.
struct Record {
  /// A processor ran to this exit, and the platform handled it.
  struct Exit {
    cpu::Registers regs{};
    Checksum cause = 0;
    bool inserted = false;  ///< Into a confirmed past, so it must not change what runs next.

    static Exit of(Replica& replica, const cpu::Exit& exit);
  };

  /// The platform asked the World. An effect has no reply until the follower has carried it out.
  struct Call {
    Request request;
    std::optional<Reply> reply;
    Checksum sum = 0;  ///< Of the reply, which no other replica vouches for.

    void set_reply(Reply answer);
    /// A copy. Throws a Divergence if it is damaged.
    Reply verified_reply() const;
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

  /// The platform's lease was limited to what the leader had used of it in the stretch that
  /// follows.
  struct Revoke {
    std::uint32_t uses = 0;
  };

  /// A checkpoint: at the target, or without one right where the last record left the replica.
  struct Checkpoint {
    std::unique_ptr<Target> target;
    std::unique_ptr<Snapshot> staged;  ///< Until it is committed.
    std::optional<Ending> ending;
    std::optional<Instant> visit;  ///< When the leader stopped, if the visitor waits for this one.
    Duration work{};               ///< The leader's processor time in the epoch that this ends.
    bool inserted = false;         ///< Into a confirmed past.
    Checksum digest = 0;           ///< Of RAM, as PageSums takes it.
    Checksum state_sum = 0;        ///< Of the ReplicaState. It is set when this is committed.
  };

  std::variant<Exit, Call, Idle, Attend, Rewrite, Revoke, Checkpoint> body{Attend{}};
  Duration leader_time{};  ///< Processor time, if the step ran the guest.
  bool confirmed = false;  ///< Two replicas made this step once, and its effects have happened.
  bool given = false;      ///< From a recording, so a rollback keeps it even if it is unconfirmed.
  bool fed = false;        ///< It is given by another host, where it has had its effects.

  /// Whether the World has yet to hear that it is confirmed.
  bool is_new() const { return !confirmed && !fed; }

  bool is_call() const { return std::holds_alternative<Call>(body); }
  bool is_checkpoint() const { return std::holds_alternative<Checkpoint>(body); }
  /// The point that the step runs to, unless that is an exit.
  const Target* target() const;
  bool runs_guest() const { return std::holds_alternative<Exit>(body) || target() != nullptr; }

  /// The memory that it holds, apart from a staged snapshot.
  std::size_t size() const;
  /// A copy, without a staged snapshot.
  Record clone() const;
};

/// Confirmed records that are to be made again after a rollback.
using Script = std::deque<Record>;

/// Is told a pair's history, each part once no rollback can change it. Calls never overlap, and
/// hold up the follower.
class Historian {
 public:
  virtual ~Historian() = default;

  /// The first checkpoint.
  virtual void begin(const Image& image) = 0;
  /// The next step. When the pair stops, every confirmed step has been told. The last is a
  /// checkpoint, unless the pair was abandoned.
  virtual void append(const Record& record) = 0;
};

}  // namespace twinvm
