#include "backends/direct/system.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <sys/auxv.h>

#include "backends/direct/cpuid_faults.h"
#include "backends/direct/vm.h"
#include "base/error.h"

namespace twinvm::direct {
namespace {

using namespace cpu::leaf;

/// How many subleaves are worth asking for. Each question is slow in a virtual machine.
std::uint32_t subleaves_of(std::uint32_t leaf) {
  switch (leaf) {
    case kExtendedFeatures: return 2;
    case kCaches:
    case kAmdCaches: return 5;
    case kXsave: return 8;
    default: return 1;
  }
}

cpu::Cpuid processor_of_host() {
  constexpr std::array<std::uint32_t, 16> kLeaves{
      kVendor,    kFeatures,    2,         kCaches,    kExtendedFeatures, kXsave,
      kAmdVendor, kAmdFeatures, kBrand,    kBrand + 1, kBrand + 2,        kBrand + 3,
      kBrand + 4, kAmdPower,    kAmdSizes, kAmdCaches};
  if ((::getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) == 0 || cpu::host_xcr0() == 0) {
    fail("the direct back end needs Linux 5.10 or later, and a processor with FSGSBASE and XSAVE");
  }
  cpu::Cpuid all;
  for (const std::uint32_t leaf : kLeaves) {
    for (std::uint32_t subleaf = 0; subleaf < subleaves_of(leaf); ++subleaf) {
      all.entries.emplace_back(cpu::ask_processor(leaf, subleaf)).flags =
          subleaves_of(leaf) > 1 ? cpu::CpuidEntry::kHasSubleaves : 0;
    }
  }
  all.find(kXsave)->eax &= cpu::host_xcr0();
  all.intercepts = {.rdtsc = true, .cpuid = cpuid_can_fault()};
  return cpu::deterministic(std::move(all));
}

}  // namespace

System::System() : host_(processor_of_host()) { adopt(host_); }

void System::choose(cpu::Level level, bool booted) {
  if (booted) fail("the direct back end runs only programs, and a kernel needs KVM");
  adopt(cpu::for_program(cpu::limit_to(level, cpu::without_privileged_features(host_)), level));
}

void System::imitate(const cpu::Cpuid& processor) { adopt(processor, host_); }

std::unique_ptr<cpu::Vm> System::make_vm(std::uint64_t limit, unsigned cpus) const {
  return std::make_unique<Vm>(*this, limit, cpus);
}

cpu::Obstacle System::obstacle_to_control_faults() const {
  return "on the direct back end the control registers are the host's; --host native or nested "
         "gives the guest its own";
}

}  // namespace twinvm::direct
