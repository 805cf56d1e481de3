#pragma once

#include <array>

#include "checkpoint/restore.h"
#include "lockstep/cure.h"

namespace twinvm {

/// Takes a stopped pair back to its checkpoint, and tries harder each time that that did not help.
class Recovery {
 public:
  /// `change_cores` moves the replicas to other host cores.
  Recovery(Side& leader, Side& follower, Shared& shared, std::function<void()> change_cores)
      : sides_{&leader, &follower}, shared_(shared), change_cores_(std::move(change_cores)) {}

  /// Throws an Error with status 123 when there is nothing left to try.
  void recover(const Divergence& divergence, Instant detected);

 private:
  bool wants_scrub(const Divergence& divergence) const;
  void roll_back(bool scrub);
  std::optional<std::string> repair_image(const std::array<Damage, 2>& damage, bool scrub);
  void report_repair(std::string_view copy, PageNumber page);
  void try_cures(bool singly);
  bool try_cure(std::span<const Suspect> suspects);
  [[noreturn]] void give_up(const Divergence& divergence) const;
  void on_both(const std::function<void(Side&, std::size_t)>& job);

  std::array<Side*, 2> sides_;
  Shared& shared_;
  std::function<void()> change_cores_;
  unsigned rollbacks_since_scrub_ = 0;
  std::vector<Suspect> suspects_;
};

}  // namespace twinvm
