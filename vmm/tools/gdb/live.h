#pragma once

#include "engine/replica/attention.h"
#include "tools/gdb/motion.h"

namespace twinvm::gdb {

/// One replica that talks to the host, and runs its processors in turn so that all stop together.
class Live final : public Motion {
 public:
  Live(Trapper& trapper, Host& host);

  bool replayed() const override { return false; }
  std::optional<Outcome> outcome() override { return replica_.platform().outcome(); }
  void send_signal(int number) override { host_.post({OutsideEvent::Kind::signal, number}); }

 private:
  bool advance(const Addresses& stops, bool step) override;
  bool about_to_run() override { return replica_.turn().has_value(); }
  bool wants_attention();
  void attend();

  Host& host_;
  Attention attention_;
  Instant attended_ = Clock::now();
  bool just_attended_ = false;
};

}  // namespace twinvm::gdb
