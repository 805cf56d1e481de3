#pragma once

// What a Golden holds, for the rest of this folder.

#include "tools/experiment/faults.h"
#include "tools/experiment/golden.h"
#include "tools/experiment/improviser.h"
#include "tools/experiment/snapshots.h"

namespace twinvm::experiment {

struct Golden::Contents {
  Contents(std::unique_ptr<cpu::System> back_end, const state::Source& source, std::string name);

  state::Reader reader;
  replay::Recording recording;
  const std::deque<Record>& records;
  std::vector<Duration> timeline;
  Snapshots snapshots;
  Knowledge knowledge;
  Output output;

  std::unique_ptr<cpu::System> system;
  std::unique_ptr<Guest> guest;
  SymbolMap symbols;
  std::vector<std::string> changed_files;  ///< On this host, since the run. They give no names.
};

/// A replica with all the RAM that the golden run comes to have. What a wild address finds then
/// does not depend on the experiments before.
struct FullReplica : Replica {
  explicit FullReplica(const Golden::Contents& golden) : Replica(*golden.system, *golden.guest) {
    for (const GuestMemory::Bank& bank : golden.snapshots.banks) memory().add(bank);
  }
};

}  // namespace twinvm::experiment
