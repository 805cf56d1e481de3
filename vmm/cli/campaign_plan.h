#pragma once

#include "cli/command_line.h"
#include "tools/campaign/settings.h"
#include "tools/launch/campaign_plan.h"

namespace twinvm::cli {

using launch::CampaignPlan;

/// Gathers a plan from flags and from a campaign file, whose keys are the flags' names.
class CampaignFlags {
 public:
  void declare(Command& command);

  /// If a campaign file stands where the program would, takes it and returns the words after it.
  Arguments take_file();

  /// Those of the file, and then the flags, which therefore win.
  std::vector<campaign::Setting> settings() const;

 private:
  std::string file_;
  std::map<std::string, Arguments> given_;
  bool exhaustive_ = false;
  Arguments rest_;
};

/// What is not set is as in `base`. Throws an Error that names the flag or the line at fault.
CampaignPlan make_plan(const std::vector<campaign::Setting>& settings,
                       const campaign::Definition& base = {});

/// The same settings as a command line.
Arguments as_arguments(const std::vector<campaign::Setting>& settings);

/// A whole number from 1 to `most`.
std::uint64_t parse_count(const std::string& text, std::uint64_t most);

}  // namespace twinvm::cli
