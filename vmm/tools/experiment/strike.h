#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <vector>

#include "tools/experiment/contents.h"
#include "tools/experiment/sampler.h"
#include "tools/trace/soft_processor.h"

namespace twinvm::experiment {

/// Lands the fault of one experiment at a time, before its replica runs an instruction.
class Strike final : public NoDisturbance {
 public:
  explicit Strike(const Sampler& sampler) : sampler_(sampler) {}

  /// `image` is the point's. What more there is to say of the fault goes to `result` as it lands.
  void aim(const Draw& draw, const Image& image, Result& result);

  Instant next_strike(Role role) override;
  void strike(Role role, Replica& replica, unsigned cpu) override;
  cpu::Exit run(Role role, Replica& replica, Instant until) override;
  void after_exit(Role role, Replica& replica) override;

  Instant landed_at() const { return landed_at_; }
  /// Whether a replica with a defect has run so many instructions that it hangs.
  bool overran() const;
  /// Whether the fault is still in memory, which is otherwise as `image` has it.
  bool lingers(const Image& image) const;
  /// Sets the log bits that the fault did not, so that a restore sees it.
  void own_up();
  /// Ends the fault, even one that lasts.
  void stop();

 private:
  bool has_defect() const { return draw_.defect.index() != 0; }
  void log_exactly(GuestMemory& memory, PageNumber page);
  void apply(Replica& replica, unsigned cpu);
  trace::SoftProcessor& processor_of(Role role);

  const Sampler& sampler_;
  Draw draw_;
  const Image* image_ = nullptr;
  Result* result_ = nullptr;
  std::atomic<bool> due_ = false;
  Instant landed_at_;
  Replica* victim_ = nullptr;
  unsigned cpu_ = 0;
  std::vector<inject::Fault> faults_;
  std::vector<PageNumber> pages_;
  std::array<std::optional<trace::SoftProcessor>, 2> processors_;  ///< By role.
};

}  // namespace twinvm::experiment
