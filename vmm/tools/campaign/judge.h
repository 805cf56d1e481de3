#pragma once

#include <string>

#include "tools/experiment/result.h"

namespace twinvm::campaign {

/// A judge that asks a user's shell command. The command runs once for each stream or file that
/// differs, with the paths of a golden and a faulty copy as two more arguments and the name in
/// $TWINVM_OUTPUT. An output is good enough if the guest's exit status is the golden one and each
/// run ends with 0. Any thread may call it. It throws an Error if the command gives no answer.
experiment::Judge command_judge(const std::string& command);

/// Throws an Error unless the command accepts the golden output itself.
void try_judge(const std::string& command, const experiment::Output& golden);

}  // namespace twinvm::campaign
