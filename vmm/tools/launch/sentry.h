#pragma once

#include "engine/checkpoint/fallback.h"
#include "engine/machine/machine.h"
#include "platforms/pc/configuration.h"
#include "world/host_world.h"

namespace twinvm::launch {

/// Acts on a booted guest's alerts: its DMA faults, and its watchdog.
class Sentry {
 public:
  /// Unless it `may_roll_back`, a reset takes the place of that.
  Sentry(const Guest& guest, Machine& machine, HostWorld& host, ras::Health& health,
         bool may_roll_back);

  void on_alert(const Request& alert);

 private:
  void on_fed();
  void on_expired();
  void roll_back(Replica& replica);
  void reset(const std::string& detail);
  void report(ras::Action action, const std::string& detail = {});

  std::vector<std::string> devices_;
  pc::WatchdogAction action_ = pc::WatchdogAction::none;
  Machine& machine_;
  HostWorld& host_;
  ras::Health& health_;
  bool may_roll_back_;

  std::mutex mutex_;
  Fallback fallback_;
  Instant asked_;
  bool asking_ = false;
  std::uint64_t proposed_at_ = 0;             ///< In bytes written to disks.
  std::optional<std::uint64_t> accepted_at_;  ///< The same.
  unsigned rollbacks_ = 0;                    ///< Since the guest was last well for a while.
  unsigned accepted_since_ = 0;
};

}  // namespace twinvm::launch
