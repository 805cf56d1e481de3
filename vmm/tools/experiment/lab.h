#pragma once

#include <memory>
#include <vector>

#include "tools/experiment/sampler.h"

namespace twinvm::experiment {

/// Runs experiments, one at a time. It touches nothing on the host. It is fastest when it is given
/// them in the order of their points.
class Lab {
 public:
  /// A replica with a defect may run this many times slower.
  static constexpr unsigned kDefectSlowdown = 32;

  struct Settings {
    bool reliable = true;
    std::vector<unsigned> cores;  ///< Its own. Reliable mode uses two if it has them.
    unsigned patience = 1;
    Judge judge;  ///< Without one, an output must be the golden one exactly.
  };

  Lab(const Sampler& sampler, Settings settings);
  Lab(const Lab&) = delete;
  Lab& operator=(const Lab&) = delete;
  ~Lab();

  const Output& golden_output() const;
  Result run(const Experiment& experiment);
  /// Writes a recording of a program, from a flip to its end, with nothing to protect it. Nothing
  /// else can be run afterwards. Returns the position in the golden run at which it starts.
  std::uint64_t record(const Experiment& experiment, const state::Sink& sink);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace twinvm::experiment
