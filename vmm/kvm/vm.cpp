#include "kvm/vm.h"

#include "kvm/control.h"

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

}  // namespace twinvm::kvm
