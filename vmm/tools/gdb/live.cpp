#include "tools/gdb/live.h"

namespace twinvm::gdb {
namespace {

/// How long a processor keeps its turn, and how long gdb may have to wait for a hearing.
constexpr Duration kSlice = 10ms;
/// A wakeup that stays due, or work that the guest cannot take yet, must not starve the guest.
constexpr Duration kShortestRun = 1ms;

}  // namespace

Live::Live(Trapper& trapper, Host& host)
    : Motion(trapper), host_(host), attention_(replica_.platform(), host) {
  replica_.schedule();
  arrived(false);
}

bool Live::advance(const Addresses& stops, bool step) {
  const Instant now = Clock::now();
  const Platform& platform = replica_.platform();
  if (!about_to_run()) {
    if (host_.wait(platform.wakeup(), now + kSlice)) attend();
    return false;
  }
  trapper_.aim(stops, step);
  // Timers are always due after a stop, and would turn every step into an interrupt.
  if ((!trapper_.stepping() || host_.has_events()) && wants_attention()) {
    attend();
    return false;
  }

  just_attended_ = false;
  const Instant soon = now + kShortestRun;
  const Instant look = platform.has_pending(*replica_.turn()) ? soon : attention_.next_look(soon);
  try {
    const cpu::Exit exit = trapper_.run(std::min(look, now + kSlice));
    if (!kicked(exit)) {
      replica_.handle(exit);
    } else if (!trapper_.stepping()) {
      replica_.schedule();
    }
  } catch (const Trapper::Caught&) {
    return true;
  }
  return false;
}

bool Live::wants_attention() {
  if (just_attended_) return false;
  return attention_.due() || (Clock::now() >= attended_ + kSlice && replica_.contended());
}

void Live::attend() {
  replica_.attend();
  attended_ = Clock::now();
  just_attended_ = true;
}

}  // namespace twinvm::gdb
