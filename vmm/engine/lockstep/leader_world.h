#pragma once

#include "engine/lockstep/shared.h"

namespace twinvm {

/// The leader's way into the log. It takes its steps from the script while there is one, and makes
/// them anew after that.
class LeaderWorld final : public World {
 public:
  explicit LeaderWorld(Shared& shared) : shared_(shared) {}

  Reply call(Request request) override;

  /// The next step to replay, or nullptr if the leader is live.
  Record* scripted() {
    return shared_.script.empty() || inserting_ ? nullptr : &shared_.script.front();
  }

  /// Moves that step from the script to the log.
  void replay();
  Record& publish(Record record);

  /// Logs an exit, or checks it against the script, and lets the platform handle it.
  void serve(Replica& replica, const cpu::Exit& exit, Duration leader_time);

  /// What has been logged since the last checkpoint.
  std::size_t epoch_bytes() const { return epoch_bytes_; }
  void begin_epoch() { epoch_bytes_ = 0; }

 private:
  bool is_new_trap(const Record::Exit& logged, const cpu::Exit& exit);
  bool is_new_store_trap(Replica& replica, const Record::Exit& logged);

  Shared& shared_;
  bool inserting_ = false;
  std::size_t epoch_bytes_ = 0;
};

}  // namespace twinvm
