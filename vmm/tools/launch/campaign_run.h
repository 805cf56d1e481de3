#pragma once

#include "tools/launch/campaign_plan.h"

namespace twinvm::launch {

// These are the commands of a campaign that run guests. Each returns the exit status.

/// Gives the plan as the user has set it, with all else as in `base`.
using PlanMaker = std::function<CampaignPlan(const campaign::Definition& base)>;

/// With `record_only` it stops once the database has its golden run.
int run_campaign(const PlanMaker& make_plan, bool record_only);

struct RerunOptions {
  std::string database;
  std::optional<std::uint64_t> number;
  std::optional<Mode> mode;
  std::string judge;
  hosts::Kind host = hosts::Kind::automatic;
  bool json = false;
  std::optional<std::string> gdb;  ///< Where it connects. If that is empty, one is started.
};

int rerun_experiment(const RerunOptions& options);

/// Writes to stdout, or throws.
void print_out(std::string_view text);

}  // namespace twinvm::launch
