#pragma once

#include "world/host.h"

namespace twinvm {

/// For a pair that needs nothing from outside. No request is served, and nothing ever happens.
class InertHost : public Host {
 public:
  Reply carry_out(Request& /*request*/) override { return {-ENOSYS}; }
  std::optional<Reply> anticipate(const Request& /*request*/) override { return std::nullopt; }
  void confirm(const Request& /*request*/) override {}
  void retract() override {}
  bool wait(const Wakeup& /*wakeup*/, Instant /*limit*/) override { return false; }
  void interrupt_wait() override {}
  void post(OutsideEvent /*event*/) override {}
  bool has_events() const override { return false; }
  void listen(std::function<void()> /*listener*/) override {}
  void finish(int /*exit_status*/) override {}
};

}  // namespace twinvm
