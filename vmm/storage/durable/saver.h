#pragma once

#include <condition_variable>
#include <future>
#include <thread>

#include "base/health/telemetry.h"
#include "storage/durable/series.h"

namespace twinvm::durable {

/// Saves a running guest at intervals and on request, on a thread of its own. A save that fails is
/// told to the user and stops nothing.
class Saver {
 public:
  /// Has the visitor called soon. The future is broken if the guest ends first.
  using Visit = std::function<std::future<void>(Visitor)>;

  Saver(Series& series, Journal& journal, Telemetry& telemetry, Duration period, Visit visit);
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;
  ~Saver() { stop(); }

  /// Call it before the guest runs. A new guest is saved at once, and waits for that.
  void start(const Still& still, bool is_new);
  bool started() const { return started_; }

  /// Ready once a checkpoint from after this call is durable. Any thread may call.
  std::shared_future<void> request();

  /// Waits for a save that is under way. The guest must have stopped for good.
  void stop();

  /// After `stop`: saves the guest as it has stopped, or throws an Error.
  void save_last(const Still& still);

 private:
  using Lock = std::unique_lock<std::mutex>;

  void serve();
  void save(Instant due, const std::function<void(const Visitor&)>& visit, bool last);
  void complain(const std::exception& error);

  Series& series_;
  Journal& journal_;
  Telemetry& telemetry_;
  const Duration period_;
  const Visit visit_;
  std::atomic<bool> started_ = false;
  bool failing_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::promise<void>> requests_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace twinvm::durable
