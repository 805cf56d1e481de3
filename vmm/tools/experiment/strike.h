#pragma once

#include <atomic>

#include "tools/experiment/contents.h"

namespace twinvm::experiment {

/// Lands the fault of one experiment at a time, before its replica runs an instruction.
class Strike final : public NoDisturbance {
 public:
  explicit Strike(const Sampler::Contents& sampler) : sampler_(sampler) {}

  /// `image` is the point's. The fault's place is written to `result` when it lands.
  void aim(const Draw& draw, const Image& image, Result& result);

  Instant next_strike(Role role) override;
  void strike(Role role, Replica& replica, unsigned cpu) override;
  void after_exit(Role role, Replica& replica) override;

  Instant landed_at() const { return landed_at_; }

  /// Whether the fault is still in memory, which is otherwise as `image` has it.
  bool lingers(const Image& image) const;

  /// Sets the log bits that the fault did not, so that a restore sees it.
  void own_up();

  /// Ends the fault, even a stuck bit.
  void stop();

 private:
  std::optional<VirtualAddress> address_of_byte(Replica& replica, std::uint64_t byte) const;
  std::optional<PhysicalAddress> find_byte(Replica& replica, std::uint64_t byte) const;
  void describe_memory(Replica& replica);
  void apply(Replica& replica, unsigned cpu);

  const Sampler::Contents& sampler_;
  Draw draw_;
  const Image* image_ = nullptr;
  Result* result_ = nullptr;

  std::atomic<bool> due_ = false;
  Instant landed_at_;
  Replica* victim_ = nullptr;
  unsigned cpu_ = 0;
  std::vector<inject::Fault> faults_;
  std::vector<PageNumber> pages_;
};

}  // namespace twinvm::experiment
