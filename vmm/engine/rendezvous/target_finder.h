#pragma once

#include <functional>
#include <optional>
#include <random>

#include "engine/rendezvous/budget.h"
#include "engine/rendezvous/probe.h"

namespace twinvm {

/// A page that is not as it will be at the target.
struct WrongPage {
  PageNumber number = 0;
  ByteView expected;  ///< Empty if that is not known.
};

/// The follower's half of a rendezvous: runs a replica until its state is the target's.
///
/// The probe only proposes points. A flaw in it can cost a rollback, never a wrong arrival.
class TargetFinder {
 public:
  /// Compares all of RAM with the target's, and returns some of the pages that differ.
  using RamCheck = std::function<std::vector<WrongPage>()>;

  TargetFinder(Runner& runner, x86::Decoder& decoder, Target& target, Budget budget);

  /// Returns with the processor at the target, having added to its terms, or throws a Divergence.
  /// `keep_going` is called now and then, and may throw to give up.
  void seek(const RamCheck& check_ram, const std::function<void()>& keep_going);

  /// Stops at the first point that the target's terms admit, whatever else differs there. It is for
  /// a replica that is known to have taken a fault, and proves nothing.
  void approach();

  /// After `seek` has failed: takes the processor out of the probe, so that it can run on. Returns
  /// the exit that it made, if it made one. The platform has yet to be told of a borrowed entry.
  std::optional<cpu::Exit> withdraw();

  unsigned traps() const { return traps_; }

 private:
  bool is_there(const RamCheck& check_ram);
  void arm();
  bool run_to_site(const std::function<void()>& keep_going);
  void pass_site();
  void run_to_trap(unsigned trap, const std::function<void()>& keep_going);
  [[noreturn]] void give_up(std::string_view what_happened) const;
  void plant();
  bool advance_string(const std::function<void()>& keep_going);
  std::optional<std::vector<Term>> find_differences(const RamCheck& check_ram);
  std::vector<Term> general_terms(bool differing) const;
  std::vector<Term> vector_terms() const;
  std::vector<Term> memory_terms(const std::vector<WrongPage>& pages);
  bool learn(const std::vector<Term>& terms);

  Runner& runner_;
  x86::Decoder& decoder_;
  Target& target_;
  const Site& site_;
  Budget budget_;
  cpu::Vcpu& vcpu_;
  ProbeSpace space_;
  Probe probe_;
  std::optional<Patch> jump_;
  std::optional<cpu::Exit> stray_exit_;
  unsigned traps_ = 0;
  std::string last_difference_;
  std::minstd_rand random_;
};

}  // namespace twinvm
