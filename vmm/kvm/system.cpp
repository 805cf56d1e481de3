#include "kvm/system.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "kvm/control.h"
#include "kvm/list.h"
#include "kvm/msr.h"

namespace twinvm::kvm {
namespace {

void require(const Fd& kvm, int capability, std::string_view name) {
  if (TWINVM_IOCTL(kvm, KVM_CHECK_EXTENSION, capability) == 0) {
    fail("this host's KVM lacks {}; Linux 5.10 or later has it", name);
  }
}

Cpuid supported_cpuid(const Fd& kvm) {
  List<kvm_cpuid2, kvm_cpuid_entry2> list(Cpuid::kMostEntries);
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
  cpuid_ = deterministic(supported_cpuid(fd_));
  saved_msrs_ = supported_saved_msrs(fd_);
}

void System::imitate(const Cpuid& processor) {
  if (const auto missing = missing_features(processor, cpuid_); !missing.empty()) {
    fail("the guest was started on a processor with features that this one lacks: {}",
         fmt::join(missing, ", "));
  }
  cpuid_ = processor;
}

}  // namespace twinvm::kvm
