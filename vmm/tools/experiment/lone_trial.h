#pragma once

#include "tools/experiment/stage.h"
#include "tools/experiment/strike.h"
#include "tools/experiment/tracer.h"

namespace twinvm::experiment {

/// Experiments on one replica, which nothing protects. Use it on its worker's thread.
class LoneTrial final : private Runner {
 public:
  LoneTrial(const Golden::Contents& golden, Replica& replica, cpu::Alarm& alarm, Strike& strike,
            unsigned patience);

  /// Puts the replica where a fault is to strike, from the draw's point, and sets the draw's
  /// position.
  void go_to(Draw& draw, const Point& point, const Image& image);
  /// The same place as a point, if the guest is traced.
  Point take_point(const Cursor& cursor) { return tracer_.value().take_point(cursor); }
  /// Lands the fault that the Strike is aimed at.
  void land();
  /// Runs on from there, and sets what came of it. An output that differs is an sdc until somebody
  /// judges it.
  void run_experiment(const Draw& draw, Result& result);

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

  std::optional<Tracer> tracer_;
  std::optional<Stage> stage_;
  std::optional<Player> player_;
  Duration time_limit_{};           ///< On this thread's processor time.
  Duration looked_{};               ///< When that was last read.
  Duration unsought_{};             ///< The stretches that were skipped since the last exit.
  std::optional<cpu::Exit> stray_;  ///< An exit that came before a target, and is not served yet.
};

}  // namespace twinvm::experiment
