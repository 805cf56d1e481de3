#include "replica/memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cassert>

#include "base/error.h"
#include "x86/paging.h"

namespace twinvm {
namespace {

constexpr std::size_t kBackedProbePages = 4;

void for_each_page(PhysicalAddress address, std::uint64_t size, auto&& visit) {
  for (PageNumber page = page_of(address); address_of(page) < address + size; ++page) visit(page);
}

}  // namespace

GuestMemory::GuestMemory(kvm::Vm& vm, std::uint64_t limit)
    : vm_(vm),
      ram_(Mapping::anonymous(round_up(limit, kHugePageSize))),
      probe_(Mapping::anonymous(kBackedProbePages * kPageSize)) {
  // Merged pages would let one flip reach both replicas. Without KSM this fails, harmlessly.
  ::madvise(ram_.bytes().data(), ram_.bytes().size(), MADV_UNMERGEABLE);

  using namespace x86::paging;
  const auto map = [&](ProbePage page, Entry access) {
    store(probe_page(ProbePage::table), static_cast<std::size_t>(page) * sizeof(Entry),
          probe_address(page).value | kPresent | kUser | kAccessed | access);
  };
  map(ProbePage::code, 0);
  map(ProbePage::data, kWritable | kDirty);
  map(ProbePage::trap, kWritable | kDirty);
  copy_bytes(probe_page(ProbePage::table), probe_page(ProbePage::twin_table));
  vm_.map(probe_slot(), false);
}

void GuestMemory::add(Bank bank) {
  assert(bank.start.value % kBankUnit == 0 && bank.size % kBankUnit == 0);
  assert(fits(bank.start.value, bank.size, ram_.bytes().size()));
  if (contains(bank.start, bank.size)) return;
  banks_.push_back(bank);
  page_count_ = std::max(page_count(), page_of(bank.start + bank.size));
  vm_.map(slot_of(banks_.size() - 1), logging_);
}

bool GuestMemory::contains(PhysicalAddress address, std::uint64_t size) const {
  if (!fits(address.value, size, ram_.bytes().size())) return false;
  std::uint64_t covered = 0;
  for (const Bank& bank : banks_) {
    const PhysicalAddress start = std::max(address, bank.start);
    const PhysicalAddress end = std::min(address + size, bank.start + bank.size);
    if (start < end) covered += end - start;
  }
  return covered == size;
}

ByteSpan GuestMemory::range(PhysicalAddress address, std::uint64_t size) const {
  return contains(address, size) ? ram_.bytes().subspan(address.value, size) : ByteSpan{};
}

ByteView GuestMemory::view(PhysicalAddress address, std::uint64_t size) const {
  return range(address, size);
}

ByteSpan GuestMemory::edit(PhysicalAddress address, std::uint64_t size) {
  const ByteSpan bytes = range(address, size);
  if (logging_ && !bytes.empty()) {
    for_each_page(address, size, [&](PageNumber page) { logged_.insert(page); });
  }
  return bytes;
}

void GuestMemory::discard(PhysicalAddress address, std::uint64_t size) {
  const ByteSpan bytes = range(address, size);
  if (bytes.empty()) return;
  checked(::madvise(bytes.data(), bytes.size(), MADV_DONTNEED), "madvise");
  if (logging_) for_each_page(address, size, [&](PageNumber page) { discarded_.insert(page); });
}

void GuestMemory::drop_translations(PhysicalAddress address, std::uint64_t size) {
  // Any change of protection makes the host tell KVM to let go of the pages. Adding execute
  // permission is the one that cannot fault another processor meanwhile.
  const ByteSpan bytes = range(address, size);
  if (bytes.empty()) return;
  if (::mprotect(bytes.data(), bytes.size(), PROT_READ | PROT_WRITE | PROT_EXEC) < 0) {
    return drop_all_translations();
  }
  checked(::mprotect(bytes.data(), bytes.size(), PROT_READ | PROT_WRITE), "mprotect");
}

void GuestMemory::drop_all_translations() {
  // Removing any slot does it, and this one has no dirty log to lose.
  vm_.unmap(probe_slot());
  vm_.map(probe_slot(), false);
}

void GuestMemory::prefer_huge_pages(PhysicalAddress address, std::uint64_t size) {
  advise(address, size, MADV_HUGEPAGE);
}

void GuestMemory::prefer_huge_pages_if_dense(PhysicalAddress address, PhysicalAddress model) {
  std::array<std::uint8_t, kHugePageSize / kPageSize> flags{};
  if (::mincore(range(model, kHugePageSize).data(), kHugePageSize, flags.data()) < 0) return;
  const auto resident = std::ranges::count_if(flags, [](auto flag) { return (flag & 1) != 0; });
  if (resident > std::ssize(flags) / 2) prefer_huge_pages(address, kHugePageSize);
}

void GuestMemory::populate(PhysicalAddress address, std::uint64_t size) {
  advise(address, size, MADV_POPULATE_WRITE);
}

void GuestMemory::advise(PhysicalAddress address, std::uint64_t size, int advice) {
  const ByteSpan bytes = range(address, size);
  if (!bytes.empty()) ::madvise(bytes.data(), bytes.size(), advice);
}

bool GuestMemory::retire(PageNumber number) {
  constexpr std::size_t kMostRetired = 1024;  // Each takes up one of the process's mappings.
  if (retired_.size() == kMostRetired) return false;
  std::optional<Mapping> old = Mapping::take_backing(page(number));
  if (!old) return false;
  copy_bytes(old->bytes(), page(number));
  retired_.push_back(std::move(*old));
  return true;
}

PageSet GuestMemory::used_pages(PageNumber start, PageNumber end) const {
  // mincore would miss what has been swapped out.
  constexpr std::uint64_t kPresentOrSwapped = 3ULL << 62;
  const Fd pagemap = open_file("/proc/self/pagemap", O_RDONLY);
  const std::uint64_t base = reinterpret_cast<std::uintptr_t>(ram_.bytes().data()) / kPageSize;
  std::vector<std::uint64_t> entries(4096);
  PageSet pages;
  for (PageNumber first = start; first < end; first += entries.size()) {
    constexpr std::size_t kEntrySize = sizeof entries[0];
    entries.resize(std::min(entries.size(), end - first));
    checked(::pread(pagemap.get(), entries.data(), entries.size() * kEntrySize,
                    static_cast<off_t>((base + first) * kEntrySize)),
            "/proc/self/pagemap");
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if ((entries[i] & kPresentOrSwapped) != 0) pages.insert(first + i);
    }
  }
  return pages;
}

void GuestMemory::set_logging(bool on) {
  if (logging_ == on) return;
  logging_ = on;
  logged_ = discarded_ = {};
  for (std::size_t bank = 0; bank < banks_.size(); ++bank) vm_.map(slot_of(bank), on);
}

const PageSet& GuestMemory::read_log_bits() {
  PageSet written;
  for (std::size_t i = 0; i < banks_.size(); ++i) {
    const auto [start, size] = banks_[i];
    vm_.read_dirty_log(slot_of(i), written.words(page_of(start), size / kPageSize));
  }
  return logged_ |= written;
}

void GuestMemory::clear_log_bits(PageSet pages) {
  pages.for_each([&](PageNumber page) { logged_.erase(page); });
  for (std::size_t i = 0; i < banks_.size(); ++i) {
    const auto words = pages.words(page_of(banks_[i].start), banks_[i].size / kPageSize);
    if (std::ranges::any_of(words, std::identity{})) vm_.protect(slot_of(i), words);
  }
}

PhysicalAddress GuestMemory::probe_address(ProbePage page) const {
  return PhysicalAddress{ram_.bytes().size() + static_cast<std::size_t>(page) * kPageSize};
}

ByteSpan GuestMemory::probe_page(ProbePage page) const {
  return probe_.bytes().subspan(static_cast<std::size_t>(page) * kPageSize, kPageSize);
}

kvm::Slot GuestMemory::slot_of(std::size_t bank) const {
  const auto [start, size] = banks_[bank];
  return {static_cast<std::uint32_t>(bank + 1), start, ram_.bytes().subspan(start.value, size)};
}

kvm::Slot GuestMemory::probe_slot() const { return {0, probe_table(), probe_.bytes()}; }

}  // namespace twinvm
