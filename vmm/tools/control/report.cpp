#include "tools/control/report.h"

#include <nlohmann/json.hpp>

namespace twinvm::control {
namespace {

Json in_milliseconds(const Samples& samples) {
  return {{"median", to_seconds(samples.median()) * 1e3}, {"max", to_seconds(samples.max()) * 1e3}};
}

}  // namespace

Json report(const RunFacts& facts, const Telemetry& telemetry) {
  const Statistics statistics = telemetry.statistics();
  Json all{{"mode", name_of(facts.mode)},
           {"host", facts.host},
           {"exit_status", facts.exit_status ? Json(*facts.exit_status) : Json()},
           {"message", facts.message},
           {"seed", facts.seed},
           {"wall_seconds", to_seconds(telemetry.elapsed())},
           {"overhead_seconds", to_seconds(statistics.overhead)},
           {"checkpoints", statistics.checkpoints},
           {"rendezvous", statistics.rendezvous},
           {"rendezvous_in_strings", statistics.rendezvous_in_strings},
           {"checkpoints_lent", statistics.lent_checkpoints},
           {"waypoints", statistics.waypoints},
           {"probe_traps", statistics.probe_traps},
           {"pages_committed", statistics.pages_committed},
           {"faults_injected", statistics.faults_injected},
           {"divergences", statistics.divergences},
           {"rollbacks", statistics.rollbacks},
           {"late_arrivals", statistics.late_arrivals},
           {"checkpoints_given_up", statistics.checkpoints_given_up},
           {"scrubs", statistics.scrubs},
           {"instructions_rewritten", statistics.instructions_rewritten},
           {"mode_switches", statistics.mode_switches},
           {"recovery_ms", in_milliseconds(statistics.recovery)},
           {"switch_pause_ms", in_milliseconds(statistics.switch_pause)},
           {"saves", statistics.saves},
           {"saves_failed", statistics.saves_failed},
           {"saved_bytes", statistics.saved_bytes},
           {"save_latency_ms", in_milliseconds(statistics.save_latency)},
           {"save_pause_ms", in_milliseconds(statistics.save_pause)},
           {"save_ms", in_milliseconds(statistics.save_time)},
           {"link_bytes", statistics.link_bytes},
           {"takeover_ms", to_seconds(statistics.takeover) * 1e3},
           {"interval_ms", to_seconds(statistics.interval) * 1e3}};
  all.update(health_counts(statistics));
  return all;
}

Json health_counts(const Statistics& statistics) {
  const auto [corrected, recoverable, fatal] = statistics.errors;
  return {{"errors", {{"corrected", corrected}, {"recoverable", recoverable}, {"fatal", fatal}}},
          {"pages_repaired", statistics.pages_repaired},
          {"pages_retired", statistics.pages_retired},
          {"cores_drained", statistics.cores_drained},
          {"devices_offline", statistics.devices_offline},
          {"outvoted", statistics.outvoted},
          {"patrol_passes", statistics.patrol_passes},
          {"patrolled_bytes", statistics.patrolled_bytes},
          {"work_done_seconds", to_seconds(statistics.work_done)},
          {"work_lost_seconds", to_seconds(statistics.work_lost)},
          {"blame_seconds", to_seconds(statistics.blame_time)}};
}

Json to_json(const Event& event) {
  Json json{{"event", name_of(event.kind)}, {"seconds", to_seconds(event.time)}};
  for (const auto& field : event.fields) {
    std::visit([&](const auto& value) { json[field.first] = value; }, field.second);
  }
  return json;
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace twinvm::control
