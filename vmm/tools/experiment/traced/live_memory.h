#pragma once

#include <memory>
#include <vector>

#include "tools/experiment/traced/traced_sampler.h"

namespace twinvm::experiment {

/// Finds all faults in memory that something reads. Each read ends an interval since the last use
/// of those bytes, within which all flips of one bit come to the same.
class LiveMemory : public Survey {
 public:
  LiveMemory(Tracker& tracker, std::span<const Stratum> strata)
      : tracker_(tracker), strata_(strata) {}

  void see(const Sight& sight) override;
  void served(const trace::Access& access, Resident* owner) override;
  void discarded(PhysicalAddress start, std::uint64_t size) override;

 protected:
  /// Bytes of one thing that are being read, and are in some target.
  struct Interval {
    const Resident& resident;
    const Holder& holder;
    VirtualAddress address;
    PhysicalAddress place;
    std::uint64_t size = 0;
    Tick length = 0;  ///< In admitted instructions.
  };

  virtual void take(const Interval& interval) = 0;
  /// One of the bits that `take` is being told of.
  LiveBit live_bit(const Interval& interval, std::uint64_t bit) const;

  Tracker& tracker_;
  const std::span<const Stratum> strata_;

 private:
  /// The clock at the last use of each piece of a page. Pieces are as large as its uses allow.
  struct Page {
    unsigned shift = std::countr_zero(kPageSize);
    std::vector<Tick> stamps{0};
    std::int64_t space = 0;
    VirtualAddress address;
  };
  /// What an instruction has read last, which is most likely what it reads next.
  struct Memo {
    Holder holder;
    Range range;  ///< The part of that to which `wanted` applies.
    bool wanted = false;
    std::uint64_t version = 0;
    // If it is in a frame of the running thread:
    std::size_t depth = 0;  ///< Frames up to and with that one. Otherwise 0.
    VirtualAddress top;
    std::optional<VirtualAddress> call;  ///< That it is making.
  };

  void use(const trace::Access& access, const Resident& resident, Tick clock, Memo& memo);
  void read(const Resident& resident, Range range, PhysicalAddress place, Tick stamp, Tick clock,
            Memo& memo);
  bool recall(Memo& memo, VirtualAddress address) const;
  void look_up(Memo& memo, const Resident& resident, VirtualAddress address) const;

  std::vector<std::unique_ptr<Page>> pages_;
  std::vector<std::vector<Memo>> memos_;  ///< By block and step.
  Tick tick_ = 0;
  VirtualAddress instruction_;
};

}  // namespace twinvm::experiment
