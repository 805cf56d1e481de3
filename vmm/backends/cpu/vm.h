#pragma once

#include <optional>
#include "backends/cpu/system.h"
#include "backends/cpu/vcpu.h"
#include "base/address.h"
#include "base/page_set.h"

namespace twinvm::cpu {

/// Pages of physical memory, from `first` up to `end`.
struct Pages {
  PageNumber first = 0;
  PageNumber end = 0;

  static Pages of(PhysicalAddress start, std::uint64_t size) {
    return {page_of(start), page_of(start + round_up(size, kPageSize))};
  }

  std::size_t count() const { return end - first; }
  ByteSpan in(ByteSpan memory) const {
    return memory.subspan(first * kPageSize, count() * kPageSize);
  }
};

/// Physical memory and processors, with no devices. Processors may cache translations as hardware
/// does. Any call may be made while they run, unless it says otherwise.
class Vm {
 public:
  /// So many pages just above the limit are always there, and have no log bits.
  static constexpr std::size_t kSparePages = 4;

  /// A program has no pages below the first of these, nor from the second on. A back end may be
  /// unable to give it any there.
  static constexpr VirtualAddress kLowestAddress{64 * kKiB};
  static constexpr VirtualAddress kReservedAddresses{0x7fff'fff0'4000};

  Vm() = default;
  Vm(const Vm&) = delete;
  Vm& operator=(const Vm&) = delete;
  virtual ~Vm() = default;

  virtual Vcpu& vcpu(unsigned index) = 0;

  /// All physical addresses, with the spare pages last. They are zeros at first, and cost the host
  /// nothing until they are touched.
  virtual ByteSpan memory() const = 0;

  /// Lets the processors reach these pages. They start and end with a word of a PageSet.
  virtual void add_ram(Pages pages) = 0;

  // ---- Which pages the processors have written. The log may list others too.

  virtual void set_logging(bool on) = 0;

  /// A page stays in the log, and writing to it stays cheap, until it is cleared.
  virtual PageSet read_log() = 0;
  virtual void clear_log(PageSet pages) = 0;
  /// Once it is cleared, this one page is listed only if it is really written.
  virtual void log_exactly(std::optional<PageNumber> /*page*/) {}

  // ---- Translations

  virtual void drop_translations(Pages pages) = 0;
  virtual void drop_all_translations() = 0;
  /// At least all that came from the page tables with this root.
  virtual void drop_translations_under(PhysicalAddress /*root*/) { drop_all_translations(); }

  // ---- The host's memory behind it

  /// Zeroes pages, gives their memory back, and drops translations to them.
  virtual void discard(Pages pages) = 0;

  /// Gives a page new backing, which holds zeros. A signal handler may call this.
  virtual void wipe(PageNumber page) = 0;

  /// Moves a page to other backing, and holds on to the old so that it is never used again. Nothing
  /// may be running. False if it cannot.
  virtual bool retire(PageNumber page) = 0;

  /// Those that the host has backed. Any other is zero.
  virtual PageSet used(Pages pages) const = 0;

  /// A hint that all of them will be used.
  virtual void prefer_huge_pages(Pages pages) = 0;
};

}  // namespace twinvm::cpu
