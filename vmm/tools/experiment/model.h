#pragma once

#include <string>
#include <vector>

namespace twinvm::experiment {

/// Which faults a campaign injects, in the user's words. docs/experiments.md explains them.
struct Model {
  /// reg, general, flags, vector, control, ip, mem, region:NAME, section:NAME, symbol:NAME,
  /// read-error, read-corrupt or packet-drop. Experiments take them in turn, so each is a stratum.
  std::vector<std::string> targets{"reg", "mem"};
  /// single, multi:N, burst:N, stuck-0, stuck-1 or null.
  std::string fault = "single";
  /// FROM..TO in the golden run's time, such as 10ms..1s. Either may be left out.
  std::string window;
  /// Only while this function runs.
  std::string function;
  /// In reliable mode: leader, follower or either.
  std::string replica = "either";

  bool operator==(const Model&) const = default;
};

/// Throws an Error that names what is wrong, as far as that can be told without a guest.
void check(const Model& model);

}  // namespace twinvm::experiment
