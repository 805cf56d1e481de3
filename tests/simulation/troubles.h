#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "simulation/dice.h"
#include "simulation/scheduler.h"
#include "standby/surroundings.h"

namespace twinvm::simulation {

using standby::Party;

/// What a seed decides about a primary and its standby.
struct StandbyPlan {
  explicit StandbyPlan(Dice& dice);

  struct Trouble {
    enum class Kind { crash, freeze, partition, dead_path, damaged_frame, slow_storage };
    Kind kind;
    Party victim;  ///< For a path, the one that hears nothing.
    Duration length;
    std::uint64_t steps;  ///< Since the last trouble.
    bool in_takeover;     ///< Only the steps of a takeover count.
  };

  Duration timeout;
  Duration delay;  ///< Of a message, at most.
  unsigned paths;
  bool attaches_late;
  bool migrates;
  bool standby_checks;
  std::vector<Trouble> troubles;
};

/// One host's process. Threads cannot be made to vanish, so those of a dead one run on to their
/// end, with no way to the network or the storage.
class Site final : public standby::Fence {
 public:
  /// Makes the calling thread, and all that it starts, this host's.
  void enter() const { host().self().thaws = thaws_; }
  void freeze(Duration length) { *thaws_ = std::max(*thaws_, host().now() + length); }
  void crash() { crashed_ = true; }

  bool is_dead() const { return crashed_ || host().now() >= fence_; }

  void set(Instant time) override {
    if (!is_dead()) fence_ = time;
  }
  void close() override { set({}); }

 private:
  std::shared_ptr<Instant> thaws_ = std::make_shared<Instant>();
  Instant fence_ = kNever;
  bool crashed_ = false;
};

/// Brings the planned troubles on two hosts and on what lies between them.
class Troubles {
 public:
  struct Path {
    std::array<Instant, 2> dark_until{};  ///< For messages to each party.
    bool damages = false;                 ///< The next message.
  };

  Troubles(const StandbyPlan& plan, std::function<void(const std::string&)> listener)
      : paths(plan.paths), plan_(plan), listener_(std::move(listener)) {}

  Site& site(Party party) { return sites_.at(static_cast<std::size_t>(party)); }
  std::vector<Path> paths;
  Instant arbiter_answers;

  /// Comes before and after all that a host does to the outside. Returns whether it is still alive.
  bool step(Party party, bool of_takeover = false);

  bool have_begun() const { return next_ != 0; }

 private:
  void strike(const StandbyPlan::Trouble& trouble);

  const StandbyPlan& plan_;
  std::function<void(const std::string&)> listener_;
  std::array<Site, 2> sites_;
  std::size_t next_ = 0;
  std::uint64_t steps_ = 0;
};

}  // namespace twinvm::simulation
