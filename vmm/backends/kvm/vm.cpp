#include "backends/kvm/vm.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "backends/kvm/control.h"

namespace twinvm::kvm {
namespace {

constexpr std::uint32_t kSpareSlot = 0, kFirstRamSlot = 1;

}  // namespace

Vm::Vm(const System& system, std::uint64_t limit, unsigned cpus)
    : memory_(Mapping::anonymous(limit + kSparePages * kPageSize)),
      fd_(TWINVM_IOCTL(system.fd(), KVM_CREATE_VM, 0)) {
  // Merged pages would let one flip reach both replicas. Without KSM this fails, harmlessly.
  ::madvise(memory_.bytes().data(), memory_.bytes().size(), MADV_UNMERGEABLE);
  kvm_enable_cap manual{.cap = KVM_CAP_MANUAL_DIRTY_LOG_PROTECT2,
                        .args = {KVM_DIRTY_LOG_MANUAL_PROTECT_ENABLE}};
  TWINVM_IOCTL(fd_, KVM_ENABLE_CAP, &manual);
  slots_.push_back(Pages::of(PhysicalAddress{limit}, kSparePages * kPageSize));
  set_slot(kSpareSlot, slots_[kSpareSlot]);
  for (unsigned index = 0; index < cpus; ++index) cpus_.emplace_back(system, fd_, index);
}

void Vm::add_ram(Pages pages) {
  slots_.push_back(pages);
  set_slot(slots_.size() - 1, pages);
}

void Vm::set_slot(std::uint32_t number, Pages pages) {
  const ByteSpan bytes = pages.in(memory_.bytes());
  const bool logged = logging_ && number != kSpareSlot;
  kvm_userspace_memory_region region{
      .slot = number,
      .flags = logged ? static_cast<std::uint32_t>(KVM_MEM_LOG_DIRTY_PAGES) : 0,
      .guest_phys_addr = address_of(pages.first).value,
      .memory_size = bytes.size(),
      .userspace_addr = reinterpret_cast<std::uintptr_t>(bytes.data())};
  TWINVM_IOCTL(fd_, KVM_SET_USER_MEMORY_REGION, &region);
}

void Vm::set_logging(bool on) {
  logging_ = on;
  for (std::uint32_t slot = kFirstRamSlot; slot < slots_.size(); ++slot)
    set_slot(slot, slots_[slot]);
}

PageSet Vm::read_log() {
  PageSet written;
  for (std::uint32_t slot = kFirstRamSlot; slot < slots_.size(); ++slot) {
    kvm_dirty_log log{.slot = slot};
    log.dirty_bitmap = written.words(slots_[slot].first, slots_[slot].count()).data();
    TWINVM_IOCTL(fd_, KVM_GET_DIRTY_LOG, &log);
  }
  return written;
}

void Vm::clear_log(PageSet pages) {
  for (std::uint32_t slot = kFirstRamSlot; slot < slots_.size(); ++slot) {
    const auto words = pages.words(slots_[slot].first, slots_[slot].count());
    if (std::ranges::none_of(words, std::identity{})) continue;
    kvm_clear_dirty_log log{.slot = slot,
                            .num_pages = static_cast<std::uint32_t>(slots_[slot].count())};
    log.dirty_bitmap = words.data();
    TWINVM_IOCTL(fd_, KVM_CLEAR_DIRTY_LOG, &log);
  }
}

void Vm::drop_translations(Pages pages) {
  // Any change of protection makes the host tell KVM to let go of the pages. Adding execute
  // permission is the one that cannot fault another processor meanwhile.
  const ByteSpan bytes = pages.in(memory());
  if (::mprotect(bytes.data(), bytes.size(), PROT_READ | PROT_WRITE | PROT_EXEC) < 0) {
    return drop_all_translations();
  }
  checked(::mprotect(bytes.data(), bytes.size(), PROT_READ | PROT_WRITE), "mprotect");
}

void Vm::drop_all_translations() {
  // Removing any slot does it, and this one has no dirty log to lose.
  const Pages spare = slots_[kSpareSlot];
  set_slot(kSpareSlot, {spare.first, spare.first});
  set_slot(kSpareSlot, spare);
}

void Vm::discard(Pages pages) {
  const ByteSpan bytes = pages.in(memory());
  checked(::madvise(bytes.data(), bytes.size(), MADV_DONTNEED), "madvise");
}

void Vm::wipe(PageNumber page) { ::madvise(&memory()[page * kPageSize], kPageSize, MADV_DONTNEED); }

bool Vm::retire(PageNumber page) {
  constexpr std::size_t kMostRetired = 1024;  // Each takes up one of the process's mappings.
  if (retired_.size() == kMostRetired) return false;
  const ByteSpan bytes = Pages{page, page + 1}.in(memory());
  std::optional<Mapping> old = Mapping::take_backing(bytes);
  if (!old) return false;
  copy_bytes(old->bytes(), bytes);
  retired_.push_back(std::move(*old));
  return true;
}

PageSet Vm::used(Pages pages) const {
  // mincore would miss what has been swapped out.
  constexpr std::uint64_t kPresentOrSwapped = 3ULL << 62;
  const Fd pagemap = open_file("/proc/self/pagemap", O_RDONLY);
  const std::uint64_t base = reinterpret_cast<std::uintptr_t>(memory().data()) / kPageSize;
  std::vector<std::uint64_t> entries(4096);
  PageSet found;
  for (PageNumber first = pages.first; first < pages.end; first += entries.size()) {
    constexpr std::size_t kEntrySize = sizeof entries[0];
    entries.resize(std::min(entries.size(), pages.end - first));
    checked(::pread(pagemap.get(), entries.data(), entries.size() * kEntrySize,
                    static_cast<off_t>((base + first) * kEntrySize)),
            "/proc/self/pagemap");
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if ((entries[i] & kPresentOrSwapped) != 0) found.insert(first + i);
    }
  }
  return found;
}

void Vm::prefer_huge_pages(Pages pages) {
  const ByteSpan bytes = pages.in(memory());
  ::madvise(bytes.data(), bytes.size(), MADV_HUGEPAGE);
}

}  // namespace twinvm::kvm
