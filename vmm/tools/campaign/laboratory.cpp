#include "tools/campaign/laboratory.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "base/cores.h"

namespace twinvm::campaign {
namespace {

using experiment::Basis;
using experiment::Experiment;

/// The experiments that are to come, and the outcomes that later ones can share.
class Agenda {
 public:
  void replace(const std::function<std::vector<Experiment>()>& plan) {
    constexpr std::size_t kMostKnown = 200'000;
    planned_ = std::vector<Experiment>{};
    if (known_.size() > kMostKnown) known_.clear();
    planned_ = plan();
  }

  const Experiment& operator[](std::uint64_t number) const {
    return *std::ranges::lower_bound(planned_, number, {},
                                     [](const Experiment& each) { return each.result.number; });
  }

  /// Gives `row` the outcome of its kin, if that is known.
  bool infer(Checksum kinship, Row& row) {
    const std::scoped_lock lock{mutex_};
    const auto found = known_.find(kinship);
    if (found == known_.end()) return false;
    std::tie(row.result.verdict, row.result.detail, row.output) = found->second;
    row.result.basis = Basis::same;
    return true;
  }

  void learn(Checksum kinship, const Row& row) {
    const std::scoped_lock lock{mutex_};
    known_.try_emplace(kinship, row.result.verdict, row.result.detail, row.output);
  }

 private:
  std::vector<Experiment> planned_;
  std::mutex mutex_;
  std::unordered_map<Checksum, std::tuple<Verdict, std::string, std::string>> known_;
};

}  // namespace

unsigned Equipment::job_count() const {
  return jobs.value_or(std::max<unsigned>(usable_cores().size() / cores_wanted(mode), 1));
}

experiment::Lab::Settings Equipment::settings_of(unsigned job) const {
  return {mode == Mode::reliable, cores_of_job(usable_cores(), mode, job, job_count()), patience,
          judge};
}

Workshop make_laboratory(experiment::Sampler& sampler, Store& store, const Equipment& equipment) {
  const auto agenda = std::make_shared<Agenda>();
  const auto prepare = [=, &sampler, &store](std::span<const std::uint64_t> numbers) {
    agenda->replace([&] {
      return sampler.plan(numbers, {equipment.mode == Mode::reliable, equipment.prunes});
    });
    store.add(sampler.sources());
  };
  const auto make_bench = [=, &sampler,
                           golden = store.golden_runs().front().id](unsigned job) -> Bench {
    const auto lab = std::make_shared<experiment::Lab>(sampler, equipment.settings_of(job));
    return [=](std::uint64_t number) {
      const Experiment& experiment = (*agenda)[number];
      Row row{equipment.mode, golden, experiment.result};
      if (row.result.basis != Basis::run ||
          (experiment.kinship && agenda->infer(*experiment.kinship, row)))
        return row;
      row = make_row(equipment.mode, golden, lab->golden_output(), lab->run(experiment));
      if (experiment.kinship) agenda->learn(*experiment.kinship, row);
      return row;
    };
  };
  return {.targets = sampler.spaces().size(),
          .prepare = prepare,
          .point_of = [agenda](std::uint64_t number) { return (*agenda)[number].draw.point; },
          .jobs = equipment.job_count(),
          .make_bench = make_bench};
}

}  // namespace twinvm::campaign
