#pragma once

#include "engine/checkpoint/restore.h"
#include "engine/lockstep/cure.h"
#include "engine/lockstep/placement.h"
#include "engine/lockstep/referee.h"

namespace twinvm {

/// A divergence, and who came upon it when.
struct Finding {
  Divergence divergence;
  Role finder = Role::follower;
  Instant time = Clock::now();
};

/// Takes stopped replicas back to their checkpoint, finds what is to blame, and tries harder each
/// time that that did not help.
class Recovery {
 public:
  /// The sides are in the order of their roles. Unless it `referees`, a divergence is not traced to
  /// a core by running the step again.
  Recovery(std::vector<Side*> sides, Shared& shared, Placement& placement, bool referees,
           bool booted)
      : sides_(std::move(sides)),
        shared_(shared),
        placement_(placement),
        referees_(referees),
        booted_(booted) {}

  /// Throws an Error with status 123 when there is nothing left to try.
  void recover(const Finding& finding);

  /// Repairs a replica from the checkpoint that the other two have just reached.
  void regroup(Role outvoted, const Divergence& divergence);

 private:
  bool wants_scrub(const Divergence& divergence) const;
  bool wants_referee() const;
  bool roll_back(bool scrub, ras::Action action = ras::Action::rolled_back);
  std::optional<PageNumber> repair_image(std::span<const Damage> damage, bool scrub);
  std::optional<Role> referee(const Dispute& dispute);
  void blame(std::optional<Role> culprit, const Divergence& divergence);
  void try_cures(bool singly);
  bool try_cure(std::span<const Suspect> suspects);
  bool suspects_state_stores();
  void trap_state_stores(std::vector<StateStore> stores);
  Duration throwaway_time() const;
  void note_rewrite(std::string_view instruction, VirtualAddress address);
  [[noreturn]] void give_up(const Divergence& divergence);
  [[noreturn]] void stop(ras::Part part, const std::string& reason);
  void on_each(const std::function<void(Side&, std::size_t)>& job);

  std::vector<Side*> sides_;
  Shared& shared_;
  Placement& placement_;
  bool referees_;
  bool booted_;
  unsigned rollbacks_with_x87_ = 0;
  unsigned rollbacks_since_scrub_ = 0;
  std::vector<Suspect> suspects_;
};

}  // namespace twinvm
