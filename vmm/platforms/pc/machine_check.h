#pragma once

#include <array>
#include <optional>

#include "backends/cpu/cpuid.h"
#include "engine/replica/poison.h"

namespace twinvm::pc {

/// One processor's machine-check registers. They are the platform's own, since KVM's could not be
/// saved or compared. Intel's SDM (volume 3, "Machine-Check Architecture") and AMD's APM (volume 2,
/// chapter 9) differ only in how they mark a page that is lost and not yet used.
class MachineCheck {
 public:
  static constexpr std::uint8_t kVector = 18;

  /// Tells a kernel that it can recover.
  static void advertise(cpu::Cpuid& cpuid);

  /// Nothing for a register that is none of these.
  std::optional<std::uint64_t> read(std::uint32_t msr, const cpu::Cpuid& cpuid) const;
  void write(std::uint32_t msr, std::uint64_t value);

  /// Leaves an error for the kernel's next poll. False if that would displace an uncorrected one.
  bool log(PhysicalAddress address, MemoryError error, const cpu::Cpuid& cpuid);

  /// Sets the registers for an exception. False if the kernel is not ready for one.
  bool signal(PhysicalAddress address, const cpu::Cpuid& cpuid);

  void serialize(auto& archive) { archive(banks_, status_, local_); }

 private:
  /// As the registers follow one another.
  enum Field { kControl, kStatus, kAddress, kMisc, kFields };
  /// Linux leaves bank 0 alone on some processors.
  enum Bank { kUnusedBank, kSignalledBank, kPolledBank, kBanks };

  void fill(Bank bank, std::uint64_t status, PhysicalAddress address);

  std::array<std::array<std::uint64_t, kFields>, kBanks> banks_{};
  std::uint64_t status_ = 0;
  std::uint64_t local_ = 0;  ///< Intel's switch for exceptions that only one processor takes.
};

}  // namespace twinvm::pc
