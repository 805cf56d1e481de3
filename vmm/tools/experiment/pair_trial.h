#pragma once

#include "engine/lockstep/pair.h"
#include "tools/experiment/lab.h"
#include "tools/experiment/strike.h"
#include "world/inert_host.h"

namespace twinvm::experiment {

/// Experiments on reliable mode's own pair, with its comparisons and its recovery. Only the choices
/// that a leader makes by the clock come from the recording instead.
///
/// It is the pair's Host, and so checks for itself all that the pair lets out.
class PairTrial final : private InertHost {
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

  const Golden::Contents& golden_;
  Replica& leader_;
  Strike& strike_;
  Telemetry telemetry_;
  Telemetry::Subscription subscription_{telemetry_, [this](const Event& event) { observe(event); }};
  /// One experiment must not change the machine for the next.
  ras::Health health_{telemetry_, {.core_threshold = 0, .page_threshold = 0}};
  Pair pair_;

  Result* result_ = nullptr;
  std::uint64_t position_ = 0;   ///< Of the first record that the pair has not been given.
  std::uint64_t confirmed_ = 0;  ///< Every request before this has been let out.
  bool wrong_output_ = false;
};

}  // namespace twinvm::experiment
