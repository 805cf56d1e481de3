#pragma once

#include <memory>

#include "tools/experiment/golden.h"
#include "tools/experiment/model.h"

namespace twinvm::experiment {

/// Draws the fault of each experiment from its number. Any thread may use it.
class Sampler {
 public:
  /// All the faults of one target in one replica: `bits`, on average, for `seconds`. For a device
  /// fault it is the number of requests, and one second.
  struct Space {
    std::string target;
    double bits = 0;
    double seconds = 0;
  };

  /// Throws an Error if the model names something that the golden run does not have.
  Sampler(const Golden& golden, const Model& model, std::uint64_t seed);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler();

  /// In the order of the model's targets. Experiment N has target N modulo their count.
  const std::vector<Space>& spaces() const;

  /// A Lab is fastest when it is given experiments in ascending order of this.
  std::size_t point_of(std::uint64_t number) const;

  struct Contents;
  const Contents& contents() const { return *contents_; }

 private:
  std::unique_ptr<Contents> contents_;
};

/// Runs experiments, one at a time. It touches nothing on the host.
class Lab {
 public:
  struct Settings {
    bool reliable = true;
    std::vector<unsigned> cores;  ///< Its own. Reliable mode uses two if it has them.
    unsigned patience = 1;
    Judge judge;  ///< Without one, an output must be the golden one exactly.
  };

  Lab(const Golden& golden, const Sampler& sampler, Settings settings);
  Lab(const Lab&) = delete;
  Lab& operator=(const Lab&) = delete;
  ~Lab();

  Result run(std::uint64_t number);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace twinvm::experiment
