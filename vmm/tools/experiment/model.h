#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace twinvm::experiment {

constexpr std::string_view kTargets =
    "reg, general, flags, vector, control, ip, mem, region:NAME, section:NAME, symbol:NAME, "
    "result:integer, result:float, result:vector, result:load, result:store, read-error, "
    "read-corrupt, packet-drop, monitor";
constexpr std::string_view kFaults = "single, multi:N, burst:N, stuck-0, stuck-1, lasting, null";

/// Which faults a campaign injects, in the user's words. docs/experiments.md explains them.
struct Model {
  /// As in kTargets. Experiments take them in turn, so each is a stratum.
  std::vector<std::string> targets{"reg", "mem"};
  /// As in kFaults.
  std::string fault = "single";
  /// FROM..TO in the golden run's time, such as 10ms..1s. Either may be left out.
  std::string window;
  /// Only while this function runs.
  std::string function;
  /// In reliable mode: leader, follower or either.
  std::string replica = "either";

  /// program, process or machine. Until a campaign has settled that, it may be empty.
  std::string scope;
  /// Every fault, and not a sample.
  bool exhaustive = false;

  /// Whether the guest is followed instruction by instruction, which the whole machine is not.
  bool is_traced() const { return scope != "machine"; }
  bool hits_monitor() const { return targets.front() == "monitor"; }

  bool operator==(const Model&) const = default;
};

/// Throws an Error that names what is wrong, as far as that can be told without a guest.
void check(const Model& model);
/// The same for what only the whole model shows, once it has its scope.
void check_as_a_whole(const Model& model);

}  // namespace twinvm::experiment
