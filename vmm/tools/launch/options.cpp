#include "tools/launch/options.h"

#include "tools/inject/fault.h"

namespace twinvm::launch {

bool RunOptions::uses_overlay() const {
  const bool struck = fault_rate > 0 || std::ranges::any_of(faults, inject::can_corrupt);
  return overlay || (machine.mode == Mode::performance && struck);
}

bool RunOptions::choose_host(bool booted, const std::optional<cpu::Cpuid>& stored) {
  const auto needs_kvm = [](const std::string& spec) {
    try {
      inject::Random any{0};  // NOLINT(cert-msc*): what is drawn is not looked at.
      return inject::is_privileged(inject::parse_fault(spec, any).place);
    } catch (const Error&) {
      return false;  // The injector will say what is wrong with it.
    }
  };
  const auto need =
      std::ranges::any_of(faults, needs_kvm) ? hosts::Need::program_on_kvm : hosts::Need::program;
  host = hosts::choose(host, booted ? hosts::Need::kernel : need, stored);
  return host == hosts::Kind::nested;
}

}  // namespace twinvm::launch
