#pragma once

#include "cli/campaign_plan.h"

namespace twinvm::cli {

// These are the commands of a campaign that run guests. Each returns the exit status.

/// With `record_only` it stops once the database has its golden run.
int run_campaign(const std::vector<campaign::Setting>& settings, bool record_only);

struct RerunOptions {
  std::string database;
  std::optional<std::uint64_t> number;
  std::optional<Mode> mode;
  std::string judge;
  hosts::Kind host = hosts::Kind::automatic;
  bool json = false;
};

int rerun_experiment(const RerunOptions& options);

/// Writes to stdout, or throws.
void print_out(std::string_view text);

}  // namespace twinvm::cli
