#include "backends/kvm/tsc.h"

#include <sys/prctl.h>
#include <fstream>
#include <string>

#include "backends/kvm/control.h"
#include "backends/kvm/vm.h"

namespace twinvm::kvm {
namespace {

/// Writing the counter itself will not do: KVM takes a value that is near its own for a wish to
/// stay in step, and ignores it.
kvm_device_attr offset_attribute(const std::uint64_t& value) {
  return {.group = KVM_VCPU_TSC_CTRL,
          .attr = KVM_VCPU_TSC_OFFSET,
          .addr = reinterpret_cast<std::uintptr_t>(&value)};
}

/// Linux keeps time by the counter only if it has found it steady.
bool host_trusts_its_tsc() {
  static const bool trusted = [] {
    std::string source;
    std::ifstream{"/sys/devices/system/clocksource/clocksource0/current_clocksource"} >> source;
    return source == "tsc";
  }();
  return trusted;
}

}  // namespace

std::optional<unsigned> Vcpu::tsc_kilohertz() const {
  const std::uint64_t unused = 0;
  const kvm_device_attr attribute = offset_attribute(unused);
  if (!host_trusts_its_tsc() || ::ioctl(fd_.get(), KVM_HAS_DEVICE_ATTR, &attribute) < 0)
    return std::nullopt;
  const int rate = ::ioctl(fd_.get(), KVM_GET_TSC_KHZ, 0);
  return rate > 0 ? std::optional<unsigned>{rate} : std::nullopt;
}

void Vcpu::set_tsc_offset(std::uint64_t offset) {
  const kvm_device_attr attribute = offset_attribute(offset);
  TWINVM_IOCTL(fd_, KVM_SET_DEVICE_ATTR, &attribute);
}

std::optional<unsigned> usable_tsc_kilohertz() {
  try {
    const System system;
    return Vm{system, 0, 1}.vcpu(0).kernel().tsc_kilohertz();
  } catch (const Error&) {
    return std::nullopt;  // Whoever wants to run a guest will hear why.
  }
}

CounterOff::CounterOff() { ::prctl(PR_SET_TSC, PR_TSC_SIGSEGV); }

CounterOff::~CounterOff() { ::prctl(PR_SET_TSC, PR_TSC_ENABLE); }

}  // namespace twinvm::kvm
