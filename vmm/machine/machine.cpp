#include "machine/machine.h"

#include <semaphore>

#include "machine/solo.h"

namespace twinvm {

Machine::Machine(const kvm::System& system, Guest& guest, Host& host, Telemetry& /*telemetry*/,
                 Disturbance& disturbance, Settings settings)
    : host_(host),
      disturbance_(disturbance),
      settings_(settings),
      leader_(system, guest),
      workers_(guest.shape().cpus) {}

Outcome Machine::run() {
  if (settings_.mode == Mode::reliable) fail("only --mode performance is available");
  leader_.connect(host_);
  workers_[0].start([this] { leader_.platform().load(); }).get();
  disturbance_.begin(leader_);
  std::counting_semaphore<> ended{0};
  Solo solo{leader_, host_, workers_, disturbance_, [&] { ended.release(); }};
  ended.acquire();
  solo.stop();
  return leader_.platform().outcome().value();
}

}  // namespace twinvm
