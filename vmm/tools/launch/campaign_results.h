#pragma once

#include "tools/campaign/slurm.h"
#include "tools/launch/campaign_plan.h"

namespace twinvm::launch {

// These are the commands of a campaign that run no guest themselves.

struct ReportOptions {
  Arguments databases;
  bool json = false;
  std::string html;
  std::string csv;
};

int report_campaign(const ReportOptions& options);

void merge_campaigns(const std::string& database, const Arguments& paths);

/// `record` are the arguments of a `campaign run` that makes the golden run.
int submit_campaign(campaign::Submission submission, const CampaignPlan& plan, Arguments record);

}  // namespace twinvm::launch
