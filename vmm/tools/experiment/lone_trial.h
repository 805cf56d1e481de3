#pragma once

#include "tools/experiment/stage.h"
#include "tools/experiment/strike.h"

namespace twinvm::experiment {

/// Experiments on one replica, which nothing protects. Use it on its worker's thread.
class LoneTrial final : private Runner {
 public:
  LoneTrial(const Golden::Contents& golden, Replica& replica, cpu::Alarm& alarm, Strike& strike,
            unsigned patience);

  /// Runs from `image`, with the fault that the Strike is aimed at, and sets what came of it. An
  /// output that differs is an sdc until somebody judges it.
  void run_experiment(const Draw& draw, const Image& image, Result& result);

 private:
  struct Hang {
    std::string reason;
  };

  cpu::Exit run(Instant until) override;

  bool follow_script(const Draw& draw);
  bool reach(const Draw& draw, const Record& record);
  bool has_rejoined(const Record::Checkpoint& checkpoint);
  void play_exit(const Record& record);
  void improvise();
  void conclude(Result& result);

  const Golden::Contents& golden_;
  Strike& strike_;
  const unsigned patience_;
  PageSums sums_;
  PagePool pool_;

  std::optional<Stage> stage_;
  std::optional<Player> player_;
  Duration time_limit_{};           ///< On this thread's processor time.
  Duration unsought_{};             ///< The stretches that were skipped since the last exit.
  std::optional<cpu::Exit> stray_;  ///< An exit that came before a target, and is not served yet.
};

}  // namespace twinvm::experiment
