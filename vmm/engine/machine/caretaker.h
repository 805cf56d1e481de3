#pragma once

#include "engine/checkpoint/scrubber.h"
#include "engine/replica/worker.h"

namespace twinvm {

/// Looks after a lone replica's memory: it keeps the mirror, if one is wanted, and deals with the
/// host's memory errors. What no copy can repair is passed on to the guest.
class Caretaker {
 public:
  Caretaker(Replica& replica, ras::Health& health, bool mirrors, std::uint64_t scrub_rate)
      : replica_(replica), health_(health), mirrors_(mirrors), scrub_rate_(scrub_rate) {}

  // The replica must be stopped for these two.

  /// `workers` are the threads of its processors.
  void take_errors(std::deque<Worker>& workers);
  /// Brings it up to date, and patrols.
  void refresh_mirror();

  /// Before anything else uses the log bits, or changes RAM behind them.
  void drop_mirror() { mirror_.reset(); }

  const Image* image() const { return mirror_ ? &mirror_->image : nullptr; }

 private:
  /// An image from which the pages that the replica has not written since can be repaired. Nothing
  /// checks what it does write.
  struct Mirror {
    Mirror(Replica& replica, ras::Health& health, std::uint64_t rate)
        : sums(replica.memory()),
          scrubber(replica, sums, "leader", {image, mutex, health, rate}, true) {}

    PagePool pool;
    Image image;
    std::mutex mutex;
    PageSums sums;
    Scrubber scrubber;
  };

  void pass_on(const Poison& poison, unsigned cpu);

  Replica& replica_;
  ras::Health& health_;
  bool mirrors_;
  std::uint64_t scrub_rate_;
  std::optional<Mirror> mirror_;
};

}  // namespace twinvm
