#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>

#include "engine/lockstep/relay.h"

namespace twinvm::standby {

/// The steps that a standby has received and has yet to make. Any thread may call.
class Backlog final : public Feed {
 public:
  /// Is called on the leader's thread when it has made the last step, and is about to go on alone.
  std::function<void()> on_running_out = [] {};

  void add(Record step);

  /// Waits until more may be added, or with `empty` until the leader has asked for more than there
  /// is. False if it will not.
  bool await_room(bool empty = false);

  /// No more is added. Once the leader has taken all, it goes on alone or has `reason` thrown at
  /// it.
  void end(std::exception_ptr reason = nullptr);

  /// The same, but what it has not taken is dropped.
  void cut(std::exception_ptr reason);

  /// Throws what the leader would have thrown at it, unless that is Broken. Then steps may be added
  /// again.
  void reopen();

  std::optional<Record> take(Instant until) override;
  bool has_run_out() const override;

 private:
  using Lock = std::unique_lock<std::mutex>;

  bool has_room() const;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Record> steps_;
  std::size_t bytes_ = 0;
  Duration work_{};
  Duration longest_{};  ///< Of the steps since it was last empty.
  bool wanted_ = false;
  bool ended_ = false;
  bool run_out_ = false;
  std::exception_ptr reason_;
};

}  // namespace twinvm::standby
