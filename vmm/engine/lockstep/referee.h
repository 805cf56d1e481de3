#pragma once

#include "engine/lockstep/shared.h"

namespace twinvm {

/// A step of the leader's that the follower could not match. Which of them was wrong shows when a
/// sound replica tries it.
class Dispute {
 public:
  /// Takes the record's staged snapshot.
  Dispute(Record& record, std::uint64_t position);

  /// Runs a replica from the checkpoint through the script, and says whether it then makes this
  /// step. Nothing if it did not get that far. The replica must be restored afterwards.
  std::optional<bool> is_upheld_by(Side& side, Shared& shared) const;

 private:
  Record record_;
  std::uint64_t position_;  ///< In the log.
  std::unique_ptr<Snapshot> staged_;
};

}  // namespace twinvm
