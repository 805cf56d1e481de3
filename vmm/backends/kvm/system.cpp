#include "backends/kvm/system.h"

#include <cpuid.h>
#include <fcntl.h>

#include <algorithm>

#include "backends/cpu/msr.h"
#include "backends/kvm/control.h"
#include "backends/kvm/list.h"
#include "backends/kvm/trial.h"
#include "backends/kvm/vm.h"

namespace twinvm::kvm {
namespace {

void require(const Fd& kvm, int capability, std::string_view name) {
  if (TWINVM_IOCTL(kvm, KVM_CHECK_EXTENSION, capability) == 0) {
    fail("this host's KVM lacks {}; Linux 5.10 or later has it", name);
  }
}

Cpuid supported_cpuid(const Fd& kvm) {
  List<kvm_cpuid2, CpuidEntry> list(Cpuid::kMostEntries);
  TWINVM_IOCTL(kvm, KVM_GET_SUPPORTED_CPUID, list.header());
  return {{list.entries().begin(), list.entries().end()}};
}

std::vector<std::uint32_t> supported_saved_msrs(const Fd& kvm) {
  constexpr std::size_t kMostEntries = 1024;
  List<kvm_msr_list, std::uint32_t> list(kMostEntries);
  TWINVM_IOCTL(kvm, KVM_GET_MSR_INDEX_LIST, list.header());
  std::vector wanted{msr::kSysenterCs,  msr::kSysenterEsp, msr::kSysenterEip, msr::kMiscEnable,
                     msr::kPat,         msr::kStar,        msr::kLstar,       msr::kCstar,
                     msr::kSyscallMask, msr::kKernelGsBase};
  std::erase_if(wanted, [&](auto index) { return std::ranges::count(list.entries(), index) == 0; });
  return wanted;
}

}  // namespace

System::System() : fd_(open_file("/dev/kvm", O_RDWR)) {
  if (::ioctl(fd_.get(), KVM_GET_API_VERSION, 0) != KVM_API_VERSION) {
    fail("/dev/kvm does not answer as KVM does");
  }
  require(fd_, KVM_CAP_IMMEDIATE_EXIT, "KVM_CAP_IMMEDIATE_EXIT");
  require(fd_, KVM_CAP_SYNC_REGS, "KVM_CAP_SYNC_REGS");
  require(fd_, KVM_CAP_XCRS, "KVM_CAP_XCRS");
  require(fd_, KVM_CAP_MANUAL_DIRTY_LOG_PROTECT2, "KVM_CAP_MANUAL_DIRTY_LOG_PROTECT2");
  host_ = deterministic(supported_cpuid(fd_));
  adopt(host_);
  saved_msrs_ = supported_saved_msrs(fd_);
}

void System::choose(Level level, bool booted) {
  Cpuid chosen = limit_to(level, booted ? host_ : with_intercepts());
  // Without XSAVE a software KVM leaves the host's XCR0 in force, and AVX would run unsaved.
  if (shares_counter_switch_ && chosen.xsave_components() == 0 && host_.xsave_components() != 0) {
    chosen.find(leaf::kFeatures)->ecx |= bit_XSAVE;
    chosen.entries.push_back(host_.query(leaf::kXsave));
    keep_components(chosen, VectorState::kX87 | VectorState::kSse);
  }
  adopt(booted ? chosen : for_program(chosen, level));
}

void System::imitate(const Cpuid& processor) {
  const bool relies = processor.intercepts.rdtsc || processor.intercepts.cpuid;
  adopt(processor, relies ? with_intercepts() : host_);
}

std::unique_ptr<cpu::Vm> System::make_vm(std::uint64_t limit, unsigned cpus) const {
  return std::make_unique<Vm>(*this, limit, cpus);
}

Cpuid System::with_intercepts() {
  shares_counter_switch_ = false;
  const InterceptTrial trial = try_intercepts(*this);
  shares_counter_switch_ = trial.shares_counter_switch;
  return {host_.entries, trial.intercepts};
}

}  // namespace twinvm::kvm
