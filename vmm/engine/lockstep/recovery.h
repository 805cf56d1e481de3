#pragma once

#include "engine/lockstep/placement.h"
#include "engine/lockstep/rehearsal.h"

namespace twinvm {

/// Takes stopped replicas back to their checkpoint, finds out from evidence what went wrong, and
/// does the one thing that helps against that.
class Recovery {
 public:
  /// Unless it `referees`, a step is made again only when the pair is stuck.
  Recovery(Shared& shared, Placement& placement, bool referees)
      : shared_(shared), placement_(placement), referees_(referees) {}

  /// Throws an Error with status 123 when nothing helps. A finding `after_a_vote` blames nobody.
  void recover(const Finding& finding, bool after_a_vote);
  /// Repairs a replica from the checkpoint that the other two have just reached.
  void regroup(const Finding& outvoted);
  /// The witness is not waited for when the others stop at a checkpoint.
  void bring_up_witness();

  /// Makes every replica, and all its memory, what the checkpoint is.
  void scrub() { roll_back(Depth::all); }
  /// Whether an instruction has become a trap, or is about to. Any thread may ask.
  bool has_rewritten() const { return has_rewritten_; }

 private:
  enum class Cause { transient, memory, core, instruction, checkpoint };
  /// Which pages a rollback looks at. `all_afresh` also drops every cached translation.
  enum class Depth { written, all, all_afresh };
  /// Of a rehearsal. To show `slowness`, the follower goes on from where it is.
  enum class Purpose { slowness, blame, diagnosis };
  using Results = std::array<Rehearsal::Result, 2>;

  /// What is known of one finding.
  struct Case {
    const Finding& finding;
    std::optional<Record> step;  ///< The leader's, which the finder could not make.
    bool is_long = false;        ///< The epoch that is lost.
    bool blames = true;
    std::optional<Role> culprit;
    Depth depth = Depth::written;
    Duration examining{};  ///< Which is no part of the rollback's own time.
  };

  // recovery.cpp
  bool is_only_slow(Case& affair);
  Cause diagnose(Case& affair);
  Cause blame(const Case& affair);
  bool wants_referee() const;
  Results rehearse(const Case& affair, Purpose purpose);

  // rewriting.cpp
  bool rewrite_unstable(const Case& affair);
  bool rewrite_x87_stores(const Case& affair, std::span<const Suspect> stores);
  bool rewrite(const Case& affair, std::span<const Suspect> suspects, std::size_t from,
               bool checks);

  // rollback.cpp
  bool roll_back(Depth depth, ras::Action action = ras::Action::rolled_back,
                 std::size_t sides = SIZE_MAX);
  std::optional<PageNumber> repair_image(std::span<const Damage> damage, bool all);
  bool go_back_a_generation();
  [[noreturn]] void give_up(const Divergence& divergence);
  [[noreturn]] void stop(ras::Part part, const std::string& reason);

  Shared& shared_;
  Placement& placement_;
  bool referees_;

  // Divergences that were shown, since an instruction was last rewritten.
  unsigned in_a_row_ = 0;
  unsigned in_all_ = 0;
  unsigned rollbacks_with_x87_ = 0;
  std::atomic<bool> has_rewritten_ = false;
  std::vector<Suspect> suspects_;
  std::optional<cpu::Registers> disputed_registers_;  ///< The leader has run on since.
};

}  // namespace twinvm
