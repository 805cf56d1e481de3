#pragma once

#include "engine/machine/machine.h"
#include "standby/sender.h"

namespace twinvm::standby {

/// Sends a standby the pages that it lacks, round after round, and begins the log with the last.
class Copying {
 public:
  /// Asks the standby what it has.
  explicit Copying(Sender& sender);

  /// For a visitor with an image. The last round is sent from here, and takes all pages if it is
  /// `urgent`.
  void take_round(const Still& still, bool urgent);

  /// Sends what any other round has taken, with the guest running.
  void send_round();

 private:
  Sender& sender_;
  std::vector<Checksum> sums_;  ///< Of the standby's pages, as far as they have been taken.
  PageNumber next_ = 0;
  unsigned passes_ = 0;
  PagePool pool_;
  std::vector<StoredPage> taken_;
  Bytes platform_;
};

}  // namespace twinvm::standby
