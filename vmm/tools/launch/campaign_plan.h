#pragma once

#include "backends/hosts/hosts.h"
#include "backends/nested/host.h"
#include "tools/campaign/runner.h"
#include "tools/launch/options.h"

namespace twinvm::launch {

constexpr std::uint64_t kMostExperiments = 1'000'000'000;

/// All that `campaign run` is asked for.
struct CampaignPlan {
  campaign::Definition definition;
  std::string database;
  std::string golden;  ///< Another database, whose golden run is to be used.
  std::string input;
  std::vector<Mode> modes{Mode::reliable};
  campaign::Goal goal;
  std::optional<unsigned> jobs;
  bool prunes = true;
  std::optional<std::uint64_t> ranking;  ///< The most samples to spend on that.
  hosts::Kind host = hosts::Kind::automatic;

  bool names_guest() const {
    return !definition.subject.command.empty() || !definition.subject.kernel.empty();
  }
};

}  // namespace twinvm::launch
