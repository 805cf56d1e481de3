#pragma once

#include "engine/lockstep/player.h"
#include "tools/experiment/contents.h"

namespace twinvm::experiment {

/// The steps of a lone faulty replica. They are the recording for as long as the guest keeps to
/// that, and an Improviser from then on.
class Stage final : public Steps {
 public:
  Stage(const Golden::Contents& golden, const Draw& draw, Replica& replica);

  /// The golden run's next step, or null once the guest has left the script.
  const Record* next() override;
  void advance() override { ++position_; }
  std::uint64_t position() const { return position_; }

  void leave_script();
  Improviser& improviser() { return improviser_.value(); }

  /// Whether all that the guest has let out so far is what the golden run did.
  bool output_is_golden() const { return !improviser_; }
  bool device_fault_is_due() const {
    return draw_.stratum->is_device() && position_ <= draw_.request;
  }

  /// Nothing if that is the golden one.
  std::optional<Output> other_output(int exit_status);

 private:
  Budget budget(const Record& step) override { return {step.leader_time, 1}; }
  Reply answer(Request& request, const Record::Call& logged) override;
  bool stray(const cpu::Exit& exit, const Record::Exit& made) override;
  std::optional<Reply> stray(Request& request) override;
  void start_improviser();
  bool spoil(const Request& request, Reply& reply) const;

  const Golden::Contents& golden_;
  const Draw& draw_;
  Replica& replica_;
  std::uint64_t position_;
  bool on_script_ = true;
  std::optional<Improviser> improviser_;  ///< Made late, as that means going through the past.
};

}  // namespace twinvm::experiment
