#pragma once

#include <vector>

#include "tools/experiment/sampler.h"

namespace twinvm::experiment {

/// Faults in the whole machine, at the points where a timer stopped the golden run.
class TimedSampler final : public Sampler {
 public:
  TimedSampler(const Golden::Contents& run, const Model& wanted, std::uint64_t its_seed);

  std::vector<Experiment> plan(std::span<const std::uint64_t> numbers, Manner manner) override;
  std::span<const Point> points() const override;
  std::optional<PhysicalAddress> find_byte(const Draw& draw, unsigned skip, Replica& replica,
                                           unsigned cpu, const Image& image) const override;
  void describe_memory(const Draw& draw, Replica& replica, unsigned cpu, const Image& image,
                       Result& result) const override;

 private:
  Space measure(std::size_t stratum);
  bool admits(const Point& point) const;
  std::uint64_t bits_at(const Stratum& stratum, const Point& point) const;
  Experiment plan_at_point(std::uint64_t number, Manner manner) const;
  std::optional<VirtualAddress> address_of_byte(const Draw& draw, std::uint64_t byte,
                                                Replica& replica, const Image& image) const;

  /// For each stratum and point: how many ways to place a fault it and the points before it have.
  std::vector<std::vector<std::uint64_t>> totals_;
};

/// Where the memory of a region, section or symbol is.
std::vector<SymbolMap::Extent> extents_of(const Stratum& stratum, const SymbolMap& symbols,
                                          SymbolMap::Areas areas);

}  // namespace twinvm::experiment
