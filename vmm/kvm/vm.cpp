#include "kvm/vm.h"

#include <array>

#include "kvm/control.h"
#include "kvm/msr.h"

namespace twinvm::kvm {

Vm::Vm(const System& system) : system_(system), fd_(TWINVM_IOCTL(system.fd(), KVM_CREATE_VM, 0)) {
  kvm_enable_cap manual{.cap = KVM_CAP_MANUAL_DIRTY_LOG_PROTECT2,
                        .args = {KVM_DIRTY_LOG_MANUAL_PROTECT_ENABLE}};
  TWINVM_IOCTL(fd_, KVM_ENABLE_CAP, &manual);
}

void Vm::map(const Slot& slot, bool log_writes) {
  kvm_userspace_memory_region region{
      .slot = slot.number,
      .flags = log_writes ? static_cast<std::uint32_t>(KVM_MEM_LOG_DIRTY_PAGES) : 0,
      .guest_phys_addr = slot.start.value,
      .memory_size = slot.memory.size(),
      .userspace_addr = reinterpret_cast<std::uintptr_t>(slot.memory.data())};
  TWINVM_IOCTL(fd_, KVM_SET_USER_MEMORY_REGION, &region);
}

void Vm::unmap(const Slot& slot) { map({slot.number, slot.start, slot.memory.first(0)}, false); }

void Vm::read_dirty_log(const Slot& slot, std::span<std::uint64_t> bitmap) {
  kvm_dirty_log log{.slot = slot.number};
  log.dirty_bitmap = bitmap.data();
  TWINVM_IOCTL(fd_, KVM_GET_DIRTY_LOG, &log);
}

void Vm::protect(const Slot& slot, std::span<std::uint64_t> bitmap) {
  kvm_clear_dirty_log log{.slot = slot.number,
                          .num_pages = static_cast<std::uint32_t>(slot.memory.size() / kPageSize)};
  log.dirty_bitmap = bitmap.data();
  TWINVM_IOCTL(fd_, KVM_CLEAR_DIRTY_LOG, &log);
}

void Vm::divert_msrs() {
  kvm_enable_cap exits{.cap = KVM_CAP_X86_USER_SPACE_MSR, .args = {KVM_MSR_EXIT_REASON_FILTER}};
  TWINVM_IOCTL(fd_, KVM_ENABLE_CAP, &exits);

  std::vector<std::uint32_t> kept = system_.saved_msrs();
  kept.insert(kept.end(), {msr::kEfer, msr::kFsBase, msr::kGsBase});

  constexpr std::array<std::uint32_t, 2> kRangeStarts{0, 0xc000'0000};
  constexpr std::uint32_t kRangeSize = 0x2000;
  std::array<std::array<std::uint8_t, kRangeSize / 8>, kRangeStarts.size()> bitmaps{};
  kvm_msr_filter filter{.flags = KVM_MSR_FILTER_DEFAULT_DENY};
  for (std::size_t i = 0; i < kRangeStarts.size(); ++i) {
    for (const std::uint32_t index : kept) {
      const std::uint32_t bit = index - kRangeStarts[i];
      if (bit < kRangeSize) bitmaps[i][bit / 8] |= 1 << bit % 8;
    }
    filter.ranges[i] = {.flags = KVM_MSR_FILTER_READ | KVM_MSR_FILTER_WRITE,
                        .nmsrs = kRangeSize,
                        .base = kRangeStarts[i],
                        .bitmap = bitmaps[i].data()};
  }
  TWINVM_IOCTL(fd_, KVM_X86_SET_MSR_FILTER, &filter);
}

}  // namespace twinvm::kvm
