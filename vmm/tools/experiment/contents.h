#pragma once

// What a Golden and a Sampler hold, for the rest of this folder.

#include "tools/experiment/faults.h"
#include "tools/experiment/improviser.h"
#include "tools/experiment/lab.h"
#include "tools/experiment/snapshots.h"

namespace twinvm::experiment {

struct Golden::Contents {
  Contents(std::unique_ptr<cpu::System> back_end, const state::Source& source, std::string name);

  state::Reader reader;
  replay::Recording recording;
  const std::deque<Record>& records;
  std::vector<Duration> timeline;
  Snapshots snapshots;
  Knowledge knowledge;
  Output output;

  std::unique_ptr<cpu::System> system;
  std::unique_ptr<Guest> guest;
  SymbolMap symbols;
};

struct Sampler::Contents {
  Contents(const Golden::Contents& run, const Model& wanted, std::uint64_t its_seed);

  Draw draw(std::uint64_t number) const;

  /// Where the memory of a region, section or symbol is at a point.
  std::vector<SymbolMap::Extent> extents(const Stratum& stratum, const Point& point) const;

  /// Every way to place a fault in one target.
  struct Urn {
    Stratum stratum;
    /// For each point, or each record for a device: how many ways it and those before it have.
    std::vector<std::uint64_t> totals;
  };

  const Golden::Contents& golden;
  const Model model;
  const std::uint64_t seed;
  const Pattern pattern;
  const Window window;
  const std::optional<Role> role;
  std::vector<Urn> urns;
  std::vector<Space> spaces;

 private:
  bool admits(const Point& point) const;
  bool admits(const Stratum& stratum, std::uint64_t position) const;
  std::uint64_t bits_at(const Stratum& stratum, const Point& point) const;
  void add_urn(const std::string& target);
};

}  // namespace twinvm::experiment
