#pragma once

#include <array>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "tools/experiment/traced/tracker.h"

namespace twinvm::experiment {

/// What becomes of some flipped bits in the golden run, for as long as that is also the faulty one.
struct Fate {
  std::optional<Moment> use;  ///< The first. Nothing if there is none.
  bool has_copy = false;      ///< At that use, the flip is somewhere else too.
  bool compared = false;      ///< Before that, a pair would surely have seen the flip.
  bool may_be_compared = false;
};

/// Follows flips through the golden run, each until it is read or overwritten.
class Fates {
 public:
  Fates(Tracker& tracker, std::size_t count) : tracker_(tracker), fates_(count) {}

  const Fate& operator[](std::size_t fault) const { return fates_[fault]; }
  bool all_settled() const { return open_ == 0; }

  // A fault may have several bytes. It begins before the next step that `follow` is shown.
  void watch(std::size_t fault, const Strand& strand, trace::cell::Number cell);
  void watch(std::size_t fault, PhysicalAddress byte);
  /// For what is always in use.
  void settle(std::size_t fault, Moment use) { fates_[fault].use = std::move(use); }

  /// The steps from `first` up to `end`.
  void follow(const Sight& sight, unsigned first, unsigned end);

  // As for a Survey.
  void served(const trace::Access& access);
  void discarded(PhysicalAddress start, std::uint64_t size);
  void upset(const Strand& strand);
  void resumed(const Strand& strand);
  void exiting(const Strand& strand);
  void checkpoint();

 private:
  /// When something happened, in the order of all that Fates has been told.
  using Order = std::uint64_t;
  struct Watch {
    std::size_t fault = 0;
    Order since = 0;
  };
  using Watches = std::multimap<std::uint64_t, Watch>;  ///< By cell, or by the offset in a page.
  struct Page {
    Watches watches;
    /// 1 where there is one. Eight can be read from any offset.
    std::array<std::uint8_t, kPageSize + sizeof(std::uint64_t)> marks{};
  };

  void end(Watches& watches, std::uint64_t first, std::uint64_t count,
           const std::function<Moment()>* use);
  void touch(const trace::Access& access, const std::function<Moment()>& use);
  bool note(const trace::Access& access, bool is_sure = true);
  bool follow_linker(const Sight& sight);
  void follow_registers(const Sight& sight, unsigned first, unsigned end);
  void doubt_last_checkpoint();

  Watches& watches_of(const Strand& strand);

  Tracker& tracker_;
  std::vector<Fate> fates_;
  std::size_t open_ = 0;
  Order order_ = 1;

  std::vector<Watches> registers_;                     ///< By thread.
  std::map<std::size_t, std::vector<Watches>> saved_;  ///< By thread, the last on top.
  std::size_t running_ = 0;
  std::vector<std::size_t> just_compared_;  ///< Its faults, by a checkpoint since it last ran.
  /// For each block, the order at which it was last found to touch no watched register.
  std::vector<Order> harmless_;
  Order registers_changed_ = 1;

  std::vector<std::unique_ptr<Page>> pages_;
  struct Written {
    Order surely = 0;
    Order perhaps = 0;
  };
  std::vector<Written> written_;  ///< By page, when that last was.
};

}  // namespace twinvm::experiment
