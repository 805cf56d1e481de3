#pragma once

#include "engine/lockstep/player.h"
#include "tools/experiment/contents.h"
#include "tools/trace/soft_processor.h"

namespace twinvm::experiment {

/// Hears of all that a traced guest and its platform do.
class Listener : public trace::Observer, public GuestMemory::Watcher {
 public:
  /// The platform reads or writes for the program that has this address space.
  virtual void copied(std::int64_t space, const trace::Access& access) = 0;
  /// A pair would compare the general registers now.
  virtual void exiting() = 0;
  /// It would compare all registers, and the pages that have been written.
  virtual void checkpoint() = 0;
};

/// Plays a program's golden run on a SoftProcessor, so that it can stop at any instruction. Each
/// exit and checkpoint is compared with the recording, which proves that the trace is of the same
/// run.
class Tracer final : private Steps {
 public:
  Tracer(const Golden::Contents& golden, Runner& runner, PageSums& sums,
         Listener* listener = nullptr);

  /// Puts the replica at a point, which `image` holds.
  void start(const Point& point, const Image& image);
  /// False if the guest ends first. For `early`, see Draw. Throws an Error if the run differs.
  bool run_to(trace::Tick tick, bool early = false);
  /// Where the replica is, as a difference from where the cursor is.
  Point take_point(const Cursor& cursor);

  std::uint64_t position() const { return position_; }
  trace::SoftProcessor& processor() { return processor_; }

 private:
  const Record* next() override;
  Budget budget(const Record& step) override { return {step.leader_time, 1}; }
  void advance() override;

  bool run_stretch(const Record& record, trace::Tick tick, bool early);
  void with_platform_watched(const std::function<void()>& work);

  const Golden::Contents& golden_;
  Runner& runner_;
  PageSums& sums_;
  Listener* listener_;
  trace::SoftProcessor processor_;
  PagePool pool_;
  std::optional<Player> player_;
  std::uint64_t position_ = 0;
  trace::Tick stretch_began_ = 0;
};

}  // namespace twinvm::experiment
