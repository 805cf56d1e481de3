#pragma once

#include "experiment/strike.h"
#include "lockstep/pair.h"

namespace twinvm::experiment {

/// Experiments on reliable mode's own pair, with its comparisons and its recovery. Only the choices
/// that a leader makes by the clock come from the recording instead.
///
/// It is the pair's Host, and so checks for itself all that the pair lets out.
class PairTrial final : private Host {
 public:
  PairTrial(const Golden::Contents& golden, Replica& leader, std::span<Worker, 2> workers,
            Strike& strike, const Lab::Settings& settings);

  /// As for a LoneTrial. After an unrecovered fault it cannot be used again.
  void run_experiment(const Draw& draw, const Image& image, Result& result);

 private:
  bool run_epochs(const Draw& draw);
  Script take_epochs(std::size_t count);
  void observe(const Event& event);

  void confirm(const Request& request) override;

  // The leader never leaves the script, so nothing else is asked.
  Reply call(Request request) override;
  std::optional<Reply> anticipate(const Request& request) override { return call(request); }
  void retract() override {}
  bool wait(const Wakeup& /*wakeup*/, Instant /*limit*/) override { return false; }
  void interrupt_wait() override {}
  void post(OutsideEvent /*event*/) override {}
  bool has_events() const override { return false; }
  void listen(std::function<void()> /*listener*/) override {}
  void finish(int /*exit_status*/) override {}

  const Golden::Contents& golden_;
  Replica& leader_;
  Strike& strike_;
  Telemetry telemetry_;
  Telemetry::Subscription subscription_{telemetry_, [this](const Event& event) { observe(event); }};
  Pair pair_;

  Result* result_ = nullptr;
  std::uint64_t position_ = 0;   ///< Of the first record that the pair has not been given.
  std::uint64_t confirmed_ = 0;  ///< Every request before this has been let out.
  bool wrong_output_ = false;
};

}  // namespace twinvm::experiment
