#pragma once

#include <deque>
#include <memory>
#include <string>

#include "simulation/troubles.h"

namespace twinvm::simulation {

/// Wires as TCP and TLS make them: a dark path holds messages back, and a damaged one ends its
/// wire. An address is the number of a path.
class ToyNetwork {
 public:
  ToyNetwork(Dice& dice, Duration delay, Troubles& troubles)
      : dice_(dice), delay_(delay), troubles_(troubles) {}

  std::unique_ptr<standby::Wire> dial(const std::string& address, Duration patience);
  /// The standby's end of the next wire. Null once `close` has been called.
  std::unique_ptr<standby::Wire> accept();
  void close();

 private:
  class End;

  Dice& dice_;
  Duration delay_;
  Troubles& troubles_;
  std::deque<std::unique_ptr<standby::Wire>> callers_;
  bool closed_ = false;
};

}  // namespace twinvm::simulation
