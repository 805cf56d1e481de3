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
  ByteView expected;                      ///< Empty if that is not known.
  std::optional<VirtualAddress> address;  ///< Saves a search of the page tables.
};

/// The follower's half of a rendezvous: runs a replica until its state is the target's.
///
/// The probe only proposes points. A flaw in it can cost a rollback, never a wrong arrival.
class TargetFinder {
 public:
  /// Compares all of RAM with the target's, and returns some of the pages that differ.
  using RamCheck = std::function<std::vector<WrongPage>()>;

  /// `stray_exit` is set if the replica makes an exit before the target.
  TargetFinder(Runner& runner, const Target& target, Budget budget,
               std::optional<cpu::Exit>& stray_exit);

  // These throw a Divergence if they fail. The replica is then out of the probe, and can run on.

  /// Returns with the processor at the target.
  void seek(const RamCheck& check_ram);

  /// Stops at the first point that the target's terms admit, whatever else differs there. It is for
  /// a replica that is known to have taken a fault, and proves nothing.
  void approach();

  /// The target's, and what was learned on the way.
  const std::vector<Term>& terms() const { return terms_; }
  unsigned traps() const { return traps_; }

 private:
  void with_probe(const std::function<void()>& search);
  void run_to_end_of_lease();
  void withdraw();
  bool is_there(const RamCheck& check_ram);
  void arm();
  bool run_to_site();
  void pass_site();
  void run_to_trap(unsigned trap);
  [[noreturn]] void give_up(std::string_view what_happened) const;
  void plant();
  bool advance_string();
  std::optional<std::vector<Term>> find_differences(const RamCheck& check_ram);
  std::vector<Term> general_terms(bool differing) const;
  std::vector<Term> vector_terms() const;
  std::vector<Term> memory_terms(const std::vector<WrongPage>& pages);
  bool learn(const std::vector<Term>& terms);

  Runner& runner_;
  x86::Decoder& decoder_;
  const Target& target_;
  const Site& site_;
  Budget budget_;
  cpu::Vcpu& vcpu_;
  ProbeSpace space_;
  Probe probe_;
  std::optional<Patch> jump_;
  std::optional<cpu::Exit>& stray_exit_;
  std::vector<Term> terms_ = target_.terms;
  unsigned traps_ = 0;
  std::string last_difference_;
  std::minstd_rand random_;
};

}  // namespace twinvm
