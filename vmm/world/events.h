#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "world/request.h"

namespace twinvm::world {

/// The OutsideEvents that wait for the guest. Any thread may call, and none is held up by I/O.
class Events {
 public:
  void post(OutsideEvent event);
  void listen(std::function<void()> listener);
  bool waiting() const { return waiting_; }

  std::vector<OutsideEvent> take();
  void put_back(const std::vector<OutsideEvent>& events);

  /// The number of a waiting signal that ends a process by default, or else 0.
  int terminating_signal() const;

 private:
  mutable std::mutex mutex_;
  std::vector<OutsideEvent> queue_;
  std::atomic<bool> waiting_ = false;
  std::mutex listener_mutex_;
  std::function<void()> listener_;
};

bool is_terminating(OutsideEvent event);

}  // namespace twinvm::world
