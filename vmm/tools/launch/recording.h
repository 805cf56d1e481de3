#pragma once

#include <memory>

#include "storage/replay/recording.h"
#include "tools/launch/options.h"

namespace twinvm::launch {

/// Where to replay a recording that has this provenance, and this version of the format.
hosts::Kind host_for_recording(hosts::Kind wanted, hosts::Need need,
                               const replay::Provenance& recorded, std::uint32_t version);

/// What --record adds to a run.
class RecordingOption {
 public:
  /// Sets up `settings` if the option is given. It must outlive the Machine that is made from them.
  RecordingOption(const RunOptions& options, const Guest& guest, const cpu::System& system,
                  Machine::Settings& settings);
  RecordingOption(const RecordingOption&) = delete;
  RecordingOption& operator=(const RecordingOption&) = delete;
  ~RecordingOption();

  /// The machine has stopped for good.
  void finish(const Outcome& outcome);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace twinvm::launch
