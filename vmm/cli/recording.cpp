#include "cli/recording.h"

namespace twinvm::cli {

struct RecordingOption::Parts {};

RecordingOption::RecordingOption(const RunOptions& options, const Guest& /*guest*/,
                                 const kvm::System& /*system*/, Machine::Settings& /*settings*/) {
  if (!options.record.empty()) fail("--record is not implemented");
}

RecordingOption::~RecordingOption() = default;

void RecordingOption::finish(const Outcome& /*outcome*/) {}

}  // namespace twinvm::cli
