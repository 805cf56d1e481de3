#include "platforms/pc/machine_check.h"

#include <bit>

namespace twinvm::pc {
namespace mca {

constexpr std::uint32_t kFeatureControl = 0x3a, kCapabilities = 0x179, kGlobalStatus = 0x17a,
                        kFirstBank = 0x400, kExtendedControl = 0x4d0,
                        kDeferredErrorSetup = 0xc000'0410;

// In kFeatureControl and kCapabilities.
constexpr std::uint64_t kLocked = 1 << 0, kLocalAllowed = 1 << 20;
constexpr std::uint64_t kSoftwareRecovery = 1 << 24, kHasLocal = 1 << 27;

// In kGlobalStatus.
constexpr std::uint64_t kRestartable = 1 << 0, kPrecise = 1 << 1, kInProgress = 1 << 2,
                        kLocal = 1 << 3;

// In a bank's status.
constexpr std::uint64_t kValid = 1ULL << 63, kOverflow = 1ULL << 62, kUncorrected = 1ULL << 61,
                        kEnabled = 1ULL << 60, kHasMisc = 1ULL << 59, kHasAddress = 1ULL << 58,
                        kSignalled = 1ULL << 56, kActionRequired = 1ULL << 55,
                        kDeferred = 1ULL << 44, kPoison = 1ULL << 43;
constexpr std::uint64_t kMemoryRead = 0x9f, kMemoryScrub = 0xcf, kDataLoad = 0x134;

/// A bank's misc register for the physical address of a page.
constexpr std::uint64_t kPhysicalPage = 2 << 6 | std::countr_zero(kPageSize);

}  // namespace mca

void MachineCheck::advertise(cpu::Cpuid& cpuid) {
  constexpr std::uint32_t kAmdPower = 0x8000'0007;
  constexpr std::uint32_t kRecoversFromOverflow = 1 << 0, kRecoversFromPoison = 1 << 1;
  if (cpuid.is_amd()) cpuid.find(kAmdPower)->ebx |= kRecoversFromOverflow | kRecoversFromPoison;
}

std::optional<std::uint64_t> MachineCheck::read(std::uint32_t msr, const cpu::Cpuid& cpuid) const {
  using namespace mca;
  constexpr std::uint64_t kThirdExtendedVector = 2 << 4;
  switch (msr) {
    case kFeatureControl: return kLocked | kLocalAllowed;
    case kCapabilities:
      return std::uint64_t{kBanks} | (cpuid.is_amd() ? 0 : kSoftwareRecovery | kHasLocal);
    case kGlobalStatus: return status_;
    case kExtendedControl: return local_;
    case kDeferredErrorSetup: return kThirdExtendedVector;
    default: break;
  }
  const std::uint32_t index = msr - kFirstBank;
  if (index / kFields >= kBanks) return std::nullopt;
  return banks_.at(index / kFields).at(index % kFields);
}

void MachineCheck::write(std::uint32_t msr, std::uint64_t value) {
  if (msr == mca::kGlobalStatus) status_ = value;
  if (msr == mca::kExtendedControl) local_ = value & 1;
  const std::uint32_t index = msr - mca::kFirstBank;
  if (index / kFields < kBanks) banks_.at(index / kFields).at(index % kFields) = value;
}

bool MachineCheck::log(PhysicalAddress address, MemoryError error, const cpu::Cpuid& cpuid) {
  using namespace mca;
  const std::uint64_t before = banks_[kPolledBank][kStatus];
  if (banks_[kPolledBank][kControl] == 0 || (before & (kUncorrected | kDeferred)) != 0)
    return false;
  const std::uint64_t lost = cpuid.is_amd() ? kDeferred | kPoison : kUncorrected;
  const std::uint64_t kind = error == MemoryError::corrected ? kMemoryRead : lost | kMemoryScrub;
  fill(kPolledBank, kind | ((before & kValid) != 0 ? kOverflow : 0), address);
  return true;
}

bool MachineCheck::signal(PhysicalAddress address, const cpu::Cpuid& cpuid) {
  using namespace mca;
  if (banks_[kSignalledBank][kControl] == 0 || (status_ & kInProgress) != 0) return false;
  const std::uint64_t kind = cpuid.is_amd() ? kPoison : kSignalled | kActionRequired;
  fill(kSignalledBank, kUncorrected | kind | kDataLoad, address);
  status_ = kRestartable | kPrecise | kInProgress | (local_ != 0 ? kLocal : 0);
  return true;
}

void MachineCheck::fill(Bank bank, std::uint64_t status, PhysicalAddress address) {
  using namespace mca;
  banks_.at(bank)[kStatus] = kValid | kEnabled | kHasMisc | kHasAddress | status;
  banks_.at(bank)[kAddress] = address.value;
  banks_.at(bank)[kMisc] = kPhysicalPage;
}

}  // namespace twinvm::pc
