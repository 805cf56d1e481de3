#pragma once

#include "tools/campaign/store.h"
#include "tools/launch/campaign_plan.h"

namespace twinvm::launch {

/// The input of the plan's guest, to its end.
Bytes read_campaign_input(const CampaignPlan& plan);

/// Runs the plan's guest once, and returns what `experiment::Golden` reads.
Bytes record_golden(const CampaignPlan& plan, ByteView input);

/// Where a campaign runs. `source` has its golden run, if there is one yet.
hosts::Kind host_for_campaign(hosts::Kind wanted, const campaign::Definition& definition,
                              const campaign::Store* source);

/// Runs this whole command again in the nested host, with what it needs to record a golden run.
int record_in_nested_host(const CampaignPlan& plan);

/// Likewise, for a golden run that exists.
int continue_in_nested_host(const campaign::Subject& subject);

}  // namespace twinvm::launch
