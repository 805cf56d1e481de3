#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "base/health/telemetry.h"
#include "engine/lockstep/relay.h"
#include "standby/link.h"
#include "standby/protocol.h"
#include "world/shadow/shadow.h"

namespace twinvm::standby {

/// A primary's side of one pact. It holds each effect until the standby has the steps that explain
/// it, or is certain never to take over.
class Sender final : public Outlet {
 public:
  struct Parts {
    Dial dial;
    Arbiter& arbiter;
    Fence& fence;
    world::Caster& caster;
    Telemetry& telemetry;
    Duration timeout{};
  };

  /// The addresses are those of one standby. It tries them in the background, for a while.
  Sender(Parts parts, std::vector<std::string> addresses);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  /// Unless the pact is over, the standby is going to take over, and the fence stays set.
  ~Sender() override;

  const std::vector<std::string>& addresses() const { return addresses_; }

  void before(const Record::Call& call) override;
  void after(const Record& step) override;
  void break_off() override;

  // ---- For the one thread that makes copies. Each throws an Error that says why the pact is over,
  // if it is.

  void write(const std::function<void(state::Writer&)>& chunks);

  /// Sends an empty chunk, and returns the answer.
  Bytes ask(state::Tag tag);

  /// From a visitor, once the standby has all its pages. It does nothing if the standby is in
  /// doubt.
  void begin_log(const ReplicaState& state, Checksum digest);

  /// Whether the standby has been sent a whole copy, and every step since.
  bool is_whole() const { return whole_; }

  // ---- Any thread may end the pact, once. These return when it is over.

  /// With the guest stopped for good: tells the standby its outcome, or with none to go on. False
  /// if it may not have heard.
  bool conclude(const std::optional<Outcome>& outcome);

  /// Goes on without the standby.
  void dismiss(const std::string& reason);

  /// Closes the link with no word, as a crash would.
  void abandon();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void keep_path(const std::string& address);
  void keep_lease();
  void part();
  void await_parting();
  [[noreturn]] void fail_as_over();
  std::uint64_t send(state::Tag tag, ByteView data);
  std::uint64_t push();
  void flush_steps();

  Parts parts_;
  const std::vector<std::string> addresses_;
  const Pact pact_ = parts_.arbiter.open();
  Link link_{parts_.timeout};

  std::mutex writing_;  ///< Guards what follows, and keeps chunks whole.
  Bytes unsent_;
  state::Writer writer_{state::sink_of(unsent_), state::Content::standby_log, state::Effort::least};

  std::vector<Record> steps_;
  std::vector<Bytes> notes_;
  std::size_t step_bytes_ = 0;
  Duration step_work_{};
  std::uint64_t last_checkpoint_ = 0;  ///< Where it ends in the stream.
  bool intends_ = false;

  std::optional<state::Reader> answers_;
  std::atomic<bool> whole_ = false;
  std::atomic<bool> logs_ =
      false;  ///< The standby has the World, so it must hear of every request.

  std::mutex mutex_;
  std::condition_variable changed_;
  bool acting_ = false;  ///< The standby has allowed an effect, which is not over.

  bool abandoned_ = false;
  bool over_ = false;
  std::string reason_;  ///< Why it is over, or else what last went wrong with a wire.

  std::list<std::jthread> threads_;
};

}  // namespace twinvm::standby
