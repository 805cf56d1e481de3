#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <vector>

#include "engine/replica/attention.h"
#include "engine/replica/runner.h"
#include "engine/replica/worker.h"

namespace twinvm {

/// Performance mode: one replica that talks to the host directly, a thread for each processor.
class Solo {
 public:
  /// Starts the processors. `on_end` is called when the guest ends, a thread fails, or there is a
  /// memory error to deal with.
  Solo(Replica& replica, Host& host, std::deque<Worker>& workers, Disturbance& disturbance,
       std::function<void()> on_end);
  Solo(const Solo&) = delete;
  Solo& operator=(const Solo&) = delete;
  ~Solo();

  /// Stops every processor between two instructions. Throws what a thread threw.
  void stop();

  /// Keeps the platform and the log bits still, while the processors run on.
  [[nodiscard]] std::unique_lock<std::mutex> hold() { return std::unique_lock{mutex_}; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Cpu {
    enum class State { serving, running, watching, sleeping } state = State::serving;
    bool told = false;  ///< Of the work that is pending for it.
  };

  void serve(unsigned cpu);
  void step(unsigned cpu, Lock& lock);
  void run(unsigned cpu, Lock& lock);
  void idle(unsigned cpu, Lock& lock);
  Instant next_strike(unsigned cpu);
  void tell_others(unsigned cpu);
  void rouse(unsigned cpu);
  void ask_to_stop();
  bool poisoned() { return replica_.memory().poison().pending(); }

  Replica& replica_;
  Platform& platform_;
  Host& host_;
  std::deque<Worker>& workers_;
  Disturbance& disturbance_;
  std::function<void()> on_end_;

  std::mutex mutex_;
  std::condition_variable roused_;
  std::vector<Cpu> cpus_;
  Attention attention_;
  std::optional<Wakeup>
      watched_;  ///< What the one idle processor that waits on the host waits for.
  bool stopping_ = false;
  std::vector<std::future<void>> jobs_;
};

}  // namespace twinvm
