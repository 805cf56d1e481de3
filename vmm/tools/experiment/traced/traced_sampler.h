#pragma once

#include <vector>

#include "tools/experiment/sampler.h"
#include "tools/experiment/traced/tracker.h"

namespace twinvm::experiment {

/// A count of faults. Bits times instructions can be more than 64 bits hold.
__extension__ using Volume = unsigned __int128;

/// A bit of memory, just before something reads it.
struct LiveBit {
  Moment use;
  VirtualAddress address;
  PhysicalAddress place;
  unsigned bit = 0;
  Holder holder;
  const Layout* layout = nullptr;
};

/// Faults in a program, of which each bit at each instruction is as likely as another.
class TracedSampler final : public Sampler {
 public:
  TracedSampler(const Golden::Contents& run, const Model& wanted, std::uint64_t its_seed);

  Coverage coverage() const override { return coverage_; }
  std::uint64_t count() const override { return count_; }
  std::vector<Candidate> candidates() override;
  std::map<std::string, std::string> sources() const override;
  std::vector<Experiment> plan(std::span<const std::uint64_t> numbers, Manner manner) override;
  std::span<const Point> points() const override { return points_; }
  std::optional<PhysicalAddress> find_byte(const Draw& draw, unsigned skip, Replica& /*replica*/,
                                           unsigned /*cpu*/,
                                           const Image& /*image*/) const override {
    return draw.place.value() + skip;
  }

 private:
  class Sampling;
  class Enumeration;

  // ---- traced_sampler.cpp
  Tracker make_tracker() { return {*this, catalogue_, first_, end_}; }
  void find_window();
  void take_census();
  Space space_of(std::size_t stratum, Tick admitted);

  // These fill in an experiment.
  void set_time(Experiment& experiment, const Moment& moment) const;
  static void set_memory(Experiment& experiment, const Layout& layout, const Holder& holder,
                         VirtualAddress address);
  void set_register(Experiment& experiment, const Layout& layout);
  /// The fault is in a bit of what a step has made.
  void set_result(Experiment& experiment, Tracker& tracker, const Sight& sight, unsigned step,
                  unsigned bit, inject::Random& random) const;
  void set_live_bit(Experiment& experiment, const LiveBit& live) const;
  void set_point(Draw& draw) const;

  // ---- sampling.cpp, enumeration.cpp and candidates.cpp
  void plan_sample(std::span<Experiment*> experiments, Manner manner);
  void count_all();
  std::vector<Experiment> plan_all(std::span<const std::uint64_t> numbers, Manner manner);
  Experiment plan_candidate(std::uint64_t number);

  Catalogue catalogue_;
  Tick first_ = 0;
  Tick end_ = UINT64_MAX;
  Coverage coverage_;
  std::vector<Volume> volumes_;  ///< By stratum.
  std::vector<Point> points_;
  std::uint64_t count_ = 0;

  std::optional<std::vector<Candidate>> candidates_;
  std::vector<std::vector<LiveBit>> samples_;  ///< By candidate.
};

/// Nothing for a register that is not followed.
std::optional<trace::cell::Number> cell_of(const inject::Place& place, unsigned bit);

}  // namespace twinvm::experiment
