#pragma once

#include <atomic>
#include <utility>
#include <vector>

#include "backends/cpu/vm.h"
#include "base/address.h"
#include "base/page_set.h"
#include "engine/replica/poison.h"

namespace twinvm {

/// One replica's RAM and its log bits. RAM is a set of banks below a limit, and costs the host
/// nothing until it is touched.
class GuestMemory {
 public:
  struct Bank {
    PhysicalAddress start;
    std::uint64_t size = 0;

    void serialize(auto& archive) { archive(start, size); }
  };

  /// Banks start and end on multiples of this.
  static constexpr std::size_t kBankUnit = PageSet::kWordBits * kPageSize;

  /// The pages that hold a probe lie just above the limit. They are not guest RAM.
  enum class ProbePage { table, twin_table, code, data, trap };

  /// Hears of the bytes that a platform uses.
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void looked_at(PhysicalAddress address, std::uint64_t size, bool may_write) = 0;
    virtual void discarded(PhysicalAddress address, std::uint64_t size) = 0;
  };

  explicit GuestMemory(cpu::Vm& vm);

  void set_watcher(Watcher* watcher) { watcher_ = watcher; }

  // ---- For platforms

  /// Makes a range RAM. Adding a bank again changes nothing, and none is ever taken away.
  void add(Bank bank);

  bool contains(PhysicalAddress address, std::uint64_t size) const;

  /// The checked ways into RAM. They return an empty span unless the whole range is RAM. `edit`
  /// sets log bits, so its span must not be kept beyond the exit in hand.
  ByteView view(PhysicalAddress address, std::uint64_t size) const;
  ByteSpan edit(PhysicalAddress address, std::uint64_t size);

  /// Copies whole pages over others that are zero. Those that were never touched stay so.
  void copy_to_zeros(PhysicalAddress from, PhysicalAddress to, std::uint64_t size);

  /// Zeroes whole pages, gives their memory back to the host, and drops translations to them.
  void discard(PhysicalAddress address, std::uint64_t size);

  /// Drops cached translations to these pages, after a change to the last-level entries that map
  /// them. Takes tens of microseconds.
  void drop_translations(PhysicalAddress address, std::uint64_t size);

  /// Drops all cached translations, after any other change to live page tables. Every page then
  /// faults again, at several microseconds each. Log bits are kept.
  void drop_all_translations() { vm_.drop_all_translations(); }
  /// The same for one of several address spaces, which some back ends can tell apart.
  void drop_translations_under(PhysicalAddress root) { vm_.drop_translations_under(root); }

  /// Hints that the guest cannot observe: back a range with huge pages, or back it now.
  void prefer_huge_pages(PhysicalAddress address, std::uint64_t size);
  void populate(PhysicalAddress address, std::uint64_t size);

  /// Prefers a huge page at `address` if most of the huge page's worth at `model` is in use.
  void prefer_huge_pages_if_dense(PhysicalAddress address, PhysicalAddress model);

  /// A page table that maps the probe's pages, for a page-directory entry to point to.
  PhysicalAddress probe_table() const { return probe_address(ProbePage::table); }

  // ---- For the engine

  const std::vector<Bank>& banks() const { return banks_; }
  PageNumber page_count() const { return page_count_; }

  /// A page of RAM. Writing to it sets no log bit.
  ByteSpan page(PageNumber number) const { return ram_.subspan(number * kPageSize, kPageSize); }

  /// The pages that the host has backed. Any other is zero. Any thread may ask.
  PageSet used_pages() const { return used_pages(0, page_count()); }
  PageSet used_pages(PageNumber start, PageNumber end) const { return vm_.used({start, end}); }

  PoisonWatch& poison() { return poison_; }

  /// Gives a page that the host has lost new backing, which holds zeros. It sets no log bit.
  void wipe(PageNumber number) { vm_.wipe(number); }

  /// Moves a page to other backing, and holds on to the old so that it is never used again. Nothing
  /// may be running. False if it cannot.
  bool retire(PageNumber number) { return vm_.retire(number); }

  void set_logging(bool on);

  /// Pages whose log bit is set. A bit stays set, and its page writable, until `clear_log_bits`.
  const PageSet& read_log_bits();
  void clear_log_bits(PageSet pages);

  void log_exactly(std::optional<PageNumber> page) { vm_.log_exactly(page); }
  /// Pages discarded since the last call. They get no log bit, as most were never touched.
  PageSet take_discarded() { return std::exchange(discarded_, {}); }

  PhysicalAddress probe_address(ProbePage page) const;
  ByteSpan probe_page(ProbePage page) const;

 private:
  ByteSpan range(PhysicalAddress address, std::uint64_t size) const;

  cpu::Vm& vm_;
  ByteSpan ram_;  ///< Up to the limit.
  PoisonWatch poison_{vm_, ram_};
  std::vector<Bank> banks_;
  std::atomic<PageNumber> page_count_ = 0;
  bool logging_ = false;
  Watcher* watcher_ = nullptr;
  PageSet logged_;
  PageSet discarded_;
};

}  // namespace twinvm
