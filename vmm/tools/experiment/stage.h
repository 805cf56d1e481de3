#pragma once

#include "tools/experiment/contents.h"

namespace twinvm::experiment {

/// The World of a lone faulty replica. It is the recording for as long as the guest keeps to that,
/// and an Improviser from then on.
class Stage final : public World {
 public:
  Stage(const Golden::Contents& golden, const Draw& draw);

  Reply call(Request request) override;

  /// The golden run's next step, or null once the guest has left the script.
  const Record* next() const;
  void advance() { ++position_; }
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
  Reply follow_script(const Request& request, const Record::Call& logged);
  void start_improviser();
  bool spoil(const Request& request, Reply& reply) const;

  const Golden::Contents& golden_;
  const Draw& draw_;
  std::uint64_t position_;
  bool on_script_ = true;
  std::optional<Improviser> improviser_;  ///< Made late, as that means going through the past.
};

}  // namespace twinvm::experiment
