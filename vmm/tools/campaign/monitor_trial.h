#pragma once

#include <cstdint>
#include <optional>

#include "tools/campaign/definition.h"
#include "tools/campaign/laboratory.h"

namespace twinvm::campaign {

/// Experiments on TwinVM's own memory. A monitor may not live through one, so each is a whole run
/// of `twinvm exec` in a process of its own. Any thread may use this.
class MonitorTrial {
 public:
  /// Runs the program without a fault, and throws an Error unless that ends as the golden run did.
  MonitorTrial(const Definition& definition, Bytes input, const experiment::Output& golden,
               Mode mode);

  const experiment::Space& space() const { return space_; }
  /// It must not outlive this.
  Workshop workshop(std::int64_t golden, const Equipment& equipment) const;

 private:
  class Run;

  Row run(std::uint64_t number, std::int64_t golden, const experiment::Judge& judge) const;

  const Definition definition_;
  const Bytes input_;
  const Mode mode_;
  experiment::Output golden_;  ///< Its status and stdout.
  experiment::Space space_;
};

}  // namespace twinvm::campaign
