#include "engine/replica/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cassert>

#include "backends/x86/paging.h"

namespace twinvm {
namespace {

static_assert(static_cast<std::size_t>(GuestMemory::ProbePage::trap) == cpu::Vm::kSparePages,
              "nothing may be behind the trap");

void for_each_page(PhysicalAddress address, std::uint64_t size, auto&& visit) {
  for (PageNumber page = page_of(address); address_of(page) < address + size; ++page) visit(page);
}

}  // namespace

GuestMemory::GuestMemory(cpu::Vm& vm)
    : vm_(vm), ram_(vm.memory().first(vm.memory().size() - cpu::Vm::kSparePages * kPageSize)) {
  using namespace x86::paging;
  const auto map = [&](ProbePage page, Entry access) {
    store(probe_page(ProbePage::table), static_cast<std::size_t>(page) * sizeof(Entry),
          probe_address(page).value | kPresent | kUser | kAccessed | access);
  };
  map(ProbePage::code, 0);
  map(ProbePage::data, kWritable | kDirty);
  map(ProbePage::trap, kWritable | kDirty);
  copy_bytes(probe_page(ProbePage::table), probe_page(ProbePage::twin_table));
}

void GuestMemory::add(Bank bank) {
  assert(bank.start.value % kBankUnit == 0 && bank.size % kBankUnit == 0);
  assert(fits(bank.start.value, bank.size, ram_.size()));
  if (contains(bank.start, bank.size)) return;
  banks_.push_back(bank);
  page_count_ = std::max(page_count(), page_of(bank.start + bank.size));
  vm_.add_ram(cpu::Pages::of(bank.start, bank.size));
}

bool GuestMemory::contains(PhysicalAddress address, std::uint64_t size) const {
  if (!fits(address.value, size, ram_.size())) return false;
  std::uint64_t covered = 0;
  for (const Bank& bank : banks_) {
    const PhysicalAddress start = std::max(address, bank.start);
    const PhysicalAddress end = std::min(address + size, bank.start + bank.size);
    if (start < end) covered += end - start;
  }
  return covered == size;
}

ByteSpan GuestMemory::range(PhysicalAddress address, std::uint64_t size) const {
  return contains(address, size) ? ram_.subspan(address.value, size) : ByteSpan{};
}

ByteView GuestMemory::view(PhysicalAddress address, std::uint64_t size) const {
  const ByteView bytes = range(address, size);
  if (watcher_ != nullptr) watcher_->looked_at(address, bytes.size(), false);
  return bytes;
}

ByteSpan GuestMemory::edit(PhysicalAddress address, std::uint64_t size) {
  const ByteSpan bytes = range(address, size);
  if (watcher_ != nullptr) watcher_->looked_at(address, bytes.size(), true);
  if (logging_ && !bytes.empty()) {
    for_each_page(address, size, [&](PageNumber page) { logged_.insert(page); });
  }
  return bytes;
}

void GuestMemory::copy_to_zeros(PhysicalAddress from, PhysicalAddress to, std::uint64_t size) {
  const PageSet used = used_pages(page_of(from), page_of(from + size));
  for (PageNumber first = used.next_present(page_of(from)); first < page_of(from + size);) {
    const PageNumber end = used.next_absent(first);
    const std::uint64_t length = (end - first) * kPageSize;
    const PhysicalAddress place = to + (address_of(first) - from);
    populate(place, length);
    copy_bytes(view(address_of(first), length), edit(place, length));
    first = used.next_present(end);
  }
}

void GuestMemory::discard(PhysicalAddress address, std::uint64_t size) {
  if (range(address, size).empty()) return;
  if (watcher_ != nullptr) watcher_->discarded(address, size);
  vm_.discard(cpu::Pages::of(address, size));
  if (!logging_) return;
  for_each_page(address, size, [&](PageNumber page) {
    discarded_.insert(page);
    logged_.erase(page);
  });
}

void GuestMemory::drop_translations(PhysicalAddress address, std::uint64_t size) {
  if (!range(address, size).empty()) vm_.drop_translations(cpu::Pages::of(address, size));
}

void GuestMemory::prefer_huge_pages(PhysicalAddress address, std::uint64_t size) {
  if (!range(address, size).empty()) vm_.prefer_huge_pages(cpu::Pages::of(address, size));
}

void GuestMemory::prefer_huge_pages_if_dense(PhysicalAddress address, PhysicalAddress model) {
  std::array<std::uint8_t, kHugePageSize / kPageSize> flags{};
  if (::mincore(range(model, kHugePageSize).data(), kHugePageSize, flags.data()) < 0) return;
  const auto resident = std::ranges::count_if(flags, [](auto flag) { return (flag & 1) != 0; });
  if (resident > std::ssize(flags) / 2) prefer_huge_pages(address, kHugePageSize);
}

void GuestMemory::populate(PhysicalAddress address, std::uint64_t size) {
  const ByteSpan bytes = range(address, size);
  if (!bytes.empty()) ::madvise(bytes.data(), bytes.size(), MADV_POPULATE_WRITE);
}

void GuestMemory::set_logging(bool on) {
  if (logging_ == on) return;
  logging_ = on;
  logged_ = discarded_ = {};
  vm_.set_logging(on);
}

const PageSet& GuestMemory::read_log_bits() { return logged_ |= vm_.read_log(); }

void GuestMemory::clear_log_bits(PageSet pages) {
  pages.for_each([&](PageNumber page) { logged_.erase(page); });
  vm_.clear_log(std::move(pages));
}

PhysicalAddress GuestMemory::probe_address(ProbePage page) const {
  return PhysicalAddress{ram_.size() + static_cast<std::size_t>(page) * kPageSize};
}

ByteSpan GuestMemory::probe_page(ProbePage page) const {
  return vm_.memory().subspan(probe_address(page).value, kPageSize);
}

}  // namespace twinvm
