#pragma once

#include "cli/campaign_plan.h"

namespace twinvm::cli {

/// The input of the plan's guest, to its end.
Bytes read_campaign_input(const CampaignPlan& plan);

/// Runs the plan's guest once, and returns what `experiment::Golden` reads.
Bytes record_golden(const CampaignPlan& plan, ByteView input);

/// Whether to go to the nested host. A golden run that was recorded there stays there.
bool needs_nested_host(nested::HostOption option, const campaign::Subject& subject,
                       const campaign::GoldenRun* recorded);

/// Runs this whole command again in the nested host, with what it needs to record a golden run.
int record_in_nested_host(const CampaignPlan& plan);

/// Likewise, for a golden run that exists.
int continue_in_nested_host(const campaign::Subject& subject);

}  // namespace twinvm::cli
