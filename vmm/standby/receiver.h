#pragma once

#include <future>
#include <thread>

#include "base/health/telemetry.h"
#include "standby/backlog.h"
#include "standby/link.h"
#include "standby/protocol.h"
#include "world/shadow/shadow.h"

namespace twinvm::standby {

/// A standby's side of a pact. It gives a Machine its copy and its steps, and takes over when they
/// stop coming.
class Receiver {
 public:
  explicit Receiver(Arbiter& arbiter) : arbiter_(arbiter) {}
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;
  /// All calls of `serve` must have returned.
  ~Receiver() { stop("it has ended"); }

  /// Uses a wire that has come in, for as long as it lasts. The first to greet it rightly is from
  /// its primary.
  void serve(Wire& wire);

  /// Waits for a primary.
  Terms await_terms();

  struct Parts {
    world::Shadow& shadow;
    Telemetry& telemetry;
    std::function<void()> on_live;  ///< On the leader's thread, before it makes a step of its own.
  };

  /// Call it before these two are given to a Machine. The parts must last until `stop`.
  void begin(Parts parts);
  void load(Replica& replica);
  Feed& feed() { return backlog_; }

  /// Gives up being a standby, and ends the machine with this Error. False if it is too late: it
  /// has taken over.
  bool leave(const Error& error);

  /// Once the machine has stopped. A primary that is still there is told the reason.
  void stop(const std::string& reason);

 private:
  using Lock = std::unique_lock<std::mutex>;

  std::string admit(const Greeting& greeting);
  void follow();
  bool take(const state::Chunk& chunk);
  void take_steps(ByteView data);
  void take_step(Record step, ByteView note);
  void answer(state::Tag tag, ByteView data);
  void take_over(bool invited);

  Arbiter& arbiter_;
  std::optional<Parts> parts_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Greeting greeting_;
  std::optional<Link> link_;
  bool following_ = false;  ///< It is this object's thread that reads, and not `load`.
  bool committed_ = false;  ///< To taking over.
  bool concluded_ = false;  ///< The guest has ended on the primary.
  std::optional<Error> left_;
  bool stopping_ = false;

  // For whichever thread reads.
  std::optional<state::Reader> reader_;
  std::optional<state::Writer> answers_;
  std::optional<Request> intent_;
  bool whole_ = false;
  Instant given_up_;

  Backlog backlog_;
  std::jthread thread_;
};

}  // namespace twinvm::standby
