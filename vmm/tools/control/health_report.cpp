#include "tools/control/health_report.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace twinvm::control {
namespace {

constexpr std::array kSeverities{ras::Severity::corrected, ras::Severity::recoverable,
                                 ras::Severity::fatal};

/// The steady rate that would have left this much in a memory that fades.
double per_hour(double recent, Duration elapsed) {
  const double memory = to_seconds(ras::Health::kMemory);
  return recent * to_seconds(1h) / (memory * -std::expm1(-to_seconds(elapsed) / memory));
}

/// Labels are names that TwinVM has made, so none needs escaping.
class Exposition {
 public:
  void family(std::string_view name, std::string_view help) {
    name_ = fmt::format("twinvm_{}", name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }

  void sample(auto value, std::string_view labels = {}) {
    text_ += labels.empty() ? fmt::format("{} {}\n", name_, value)
                            : fmt::format("{}{{{}}} {}\n", name_, labels, value);
  }

  void single(std::string_view name, std::string_view help, auto value) {
    family(name, help);
    sample(value);
  }

  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

}  // namespace

Json health_report(ras::Health& health) {
  const ras::Health::Summary summary = health.summary();
  Json all = health_counts(health.telemetry().statistics());
  all["parts"] = all["queue"] = Json::array();
  for (const auto& [part, account] : summary.parts) {
    Json row{{"part", name_of(part.kind)}, {"name", part.name}};
    for (std::size_t i = 0; i < kSeverities.size(); ++i) {
      row[std::string{name_of(kSeverities.at(i))}] = account.errors.at(i);
    }
    row["per_hour"] = per_hour(account.recent, health.telemetry().elapsed());
    row["state"] = account.removal ? name_of(*account.removal) : "in service";
    all["parts"].push_back(row);
  }
  for (const Event& event : summary.queue) all["queue"].push_back(to_json(event));
  return all;
}

std::string metrics(ras::Health& health, Mode mode) {
  const Statistics all = health.telemetry().statistics();
  Exposition out;
  out.single("reliable", "Whether the guest is in reliable mode.", mode == Mode::reliable ? 1 : 0);
  out.family("errors_total", "Errors, by class.");
  for (std::size_t i = 0; i < kSeverities.size(); ++i) {
    out.sample(all.errors.at(i), fmt::format("class=\"{}\"", name_of(kSeverities.at(i))));
  }
  // A series for each page would be too many.
  out.family("part_errors_total", "Errors of each core and device, by class.");
  for (const auto& [part, account] : health.summary().parts) {
    if (part.kind != ras::Part::Kind::core && part.kind != ras::Part::Kind::device) continue;
    for (std::size_t i = 0; i < kSeverities.size(); ++i) {
      out.sample(account.errors.at(i),
                 fmt::format(R"(part="{}",name="{}",class="{}")", name_of(part.kind), part.name,
                             name_of(kSeverities.at(i))));
    }
  }
  out.single("pages_repaired_total", "Damaged pages that were repaired.", all.pages_repaired);
  out.single("pages_retired_total", "Pages that were given new backing.", all.pages_retired);
  out.single("cores_drained_total", "Host cores that were given up.", all.cores_drained);
  out.single("devices_offline_total", "Disk files that were given up.", all.devices_offline);
  out.single("checkpoints_total", "Checkpoints in memory.", all.checkpoints);
  out.single("divergences_total", "Times that replicas differed.", all.divergences);
  out.single("rollbacks_total", "Rollbacks.", all.rollbacks);
  out.single("outvoted_total", "Replicas that were outvoted.", all.outvoted);
  out.single("faults_injected_total", "Faults that were injected.", all.faults_injected);
  out.single("patrolled_bytes_total", "Memory that the scrubber has checked.", all.patrolled_bytes);
  out.single("work_done_seconds_total", "Work that was verified.", to_seconds(all.work_done));
  out.single("work_lost_seconds_total", "Work that was rolled back.", to_seconds(all.work_lost));
  out.single("interval_seconds", "The time between checkpoints.", to_seconds(all.interval));
  return out.text();
}

}  // namespace twinvm::control
