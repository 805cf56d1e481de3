#pragma once

#include <memory>
#include <string>

#include <unistd.h>
#include <algorithm>
#include "tools/campaign/judge.h"
#include "tools/campaign/store.h"
#include "tools/launch/campaign_plan.h"

namespace twinvm::launch {

/// A golden run that is ready for experiments.
struct Groundwork {
  Groundwork(hosts::Kind host, const state::Source& bytes, const std::string& name,
             const campaign::Definition& definition)
      : golden(hosts::open(host), bytes, name) {
    if (!definition.judge.empty()) {
      campaign::try_judge(definition.judge, golden.output());
      judge = campaign::command_judge(definition.judge);
    }
    if (definition.model.is_traced() && ::isatty(STDERR_FILENO) != 0) say("tracing the golden run");
    if (!definition.model.hits_monitor())
      sampler = experiment::Sampler::make(golden, definition.model, definition.seed);
  }

  Groundwork(hosts::Kind host, const campaign::Store& store, std::int64_t id,
             const campaign::Definition& definition)
      : Groundwork(host, store.golden_bytes(id), "the golden run of " + store.path(), definition) {
    if (!sampler || !definition.model.is_traced() || definition.model != store.definition().model)
      return;
    // Such as when debug files have come or gone, which tell what the program has allocated.
    const std::vector<campaign::GoldenRun> runs = store.golden_runs();
    const auto faults = &experiment::Space::faults;
    if (!std::ranges::equal(sampler->spaces(),
                            std::ranges::find(runs, id, &campaign::GoldenRun::id)->spaces, {},
                            faults, faults)) {
      fail("the fault space of {} is not what it was, as this host has other symbols for its files",
           store.path());
    }
  }

  experiment::Golden golden;
  experiment::Judge judge;
  std::unique_ptr<experiment::Sampler> sampler;  ///< Faults in the monitor need none.
};

}  // namespace twinvm::launch
