#include "cli/buffer_watch.h"

#include "base/finally.h"

namespace twinvm::cli {

Outcome watching_buffers(HostWorld& host, ras::Health& health,
                         const std::function<Outcome()>& run) {
  host.on_repair([&](const char* buffer) {
    health.report({ras::Part::buffer(buffer), ras::Severity::corrected, "checksum",
                   ras::Action::repaired, "one word was damaged"});
  });
  const Finally stop{[&] { host.on_repair({}); }};
  try {
    return run();
  } catch (const LostCopy& lost) {
    health.stop(ras::Part::buffer(lost.buffer()), "checksum", lost.what());
  }
}

}  // namespace twinvm::cli
