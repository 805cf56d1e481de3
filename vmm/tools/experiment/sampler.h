#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <map>
#include "tools/experiment/faults.h"
#include "tools/experiment/golden.h"
#include "tools/experiment/point.h"

namespace twinvm::experiment {

/// All the faults of one target in one replica.
struct Space {
  std::string target;
  /// So many bits, on average, for so long. Requests and the bits of results last one second.
  double bits = 0;
  double seconds = 0;

  // Of a guest that is traced.
  double faults = 0;  ///< Each bit at each instruction is one.
  double live = 0;    ///< Those that something reads. Only an exhaustive campaign knows them.
};

/// How much of a traced guest's run a campaign covers.
struct Coverage {
  std::uint64_t instructions = 0;
  std::uint64_t before_main = 0;
};

/// Something in a program's memory that could be protected, and is read.
struct Candidate {
  /// The experiments on candidates are numbered apart from all others, so many for each.
  static constexpr std::uint64_t kFirstNumber = 2'000'000'000;
  static constexpr std::uint64_t kSamples = 200;

  std::string name;
  std::string kind;    ///< "global", "stack", "heap", or "other" if it is no variable.
  std::string source;  ///< Where it is declared or allocated.
  std::uint64_t bytes = 0;
  double live = 0;  ///< Its faults that something reads. Its experiments are drawn from those.
};

struct Experiment {
  Draw draw;
  /// It describes the fault. Unless its basis is a run, it has the outcome too.
  Result result;
  /// Experiments with the same kinship come to the same.
  std::optional<Checksum> kinship;
};

/// Gives the fault of each experiment by its number. The same golden run, model and seed give the
/// same ones.
class Sampler {
 public:
  /// Throws an Error if the model names something that the golden run does not have.
  static std::unique_ptr<Sampler> make(const Golden& golden, const Model& model,
                                       std::uint64_t seed);

  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  virtual ~Sampler() = default;

  /// In the order of the model's targets. Of a sample, experiment N has target N modulo their
  /// count.
  const std::vector<Space>& spaces() const { return spaces_; }
  virtual Coverage coverage() const { return {}; }
  /// How many experiments an exhaustive campaign has.
  virtual std::uint64_t count() const { return 0; }
  /// Sample J of candidate I is experiment kFirstNumber + I * kSamples + J.
  virtual std::vector<Candidate> candidates() { return {}; }
  /// The source files that faults have been placed in, by their paths, if they are as they were
  /// compiled.
  virtual std::map<std::string, std::string> sources() const { return {}; }

  struct Manner {
    bool reliable = true;
    bool prunes = true;
  };
  /// `numbers` ascend. For a traced guest, each call goes through the whole golden run.
  virtual std::vector<Experiment> plan(std::span<const std::uint64_t> numbers, Manner manner) = 0;

  // ---- For a Lab, on any thread

  virtual std::span<const Point> points() const = 0;
  /// Where in RAM the byte is that lies `skip` after a fault's first.
  virtual std::optional<PhysicalAddress> find_byte(const Draw& draw, unsigned skip,
                                                   Replica& replica, unsigned cpu,
                                                   const Image& image) const = 0;
  /// Adds what only the struck replica can tell.
  virtual void describe_memory(const Draw& /*draw*/, Replica& /*replica*/, unsigned /*cpu*/,
                               const Image& /*image*/, Result& /*result*/) const {}

  const Golden::Contents& golden;
  const Model model;
  const std::uint64_t seed;
  const Pattern pattern;
  const Window window;
  const std::vector<Stratum> strata;

 protected:
  Sampler(const Golden::Contents& run, Model wanted, std::uint64_t its_seed);

  inject::Random random_for(std::uint64_t number) const {
    return inject::Random{checksum(bytes_of(number), seed)};
  }
  /// An experiment with nothing but its number, its target and its replica.
  Experiment blank(std::uint64_t number, std::size_t stratum, inject::Random& random,
                   Manner manner) const;

  /// Finds the requests that a device's target can hit.
  Space measure_requests(std::size_t stratum);
  Experiment plan_request(std::uint64_t number, Manner manner) const;

  std::vector<Space> spaces_;

 private:
  std::map<std::size_t, std::vector<std::uint64_t>> requests_;  ///< Their positions, by stratum.
};

// These set a fault's place and all its bits, given which of the target's bits is its first.

void place_in_register(Draw& draw, std::uint64_t bit, inject::Random& random);
void place_in_bytes(Draw& draw, std::uint64_t bit, inject::Random& random);
/// The first bit, and then those that the pattern adds from among `all`.
std::vector<unsigned> spread(const Pattern& pattern, std::vector<unsigned> all, unsigned first,
                             inject::Random& random);

std::uint64_t register_bits(const Stratum& stratum);

}  // namespace twinvm::experiment
