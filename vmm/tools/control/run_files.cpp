#include "tools/control/run_files.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include "base/private_file.h"

namespace twinvm::control {
namespace {

Fd create(const std::string& path, int how = O_TRUNC) {
  return path.empty() ? Fd{} : create_private(path, how);
}

}  // namespace

RunFiles::RunFiles(Telemetry& telemetry, std::string report_path, std::string events_path,
                   bool resumed)
    : telemetry_(telemetry),
      report_path_(std::move(report_path)),
      events_path_(std::move(events_path)),
      report_(create(report_path_)),
      events_(create(events_path_, resumed ? O_APPEND : O_TRUNC)) {
  if (events_) subscription_.emplace(telemetry, [this](const Event& event) { write_event(event); });
}

void RunFiles::write_event(const Event& event) {
  if (lost_event_) return;
  try {
    write_all(events_.get(), bytes_of_text(to_text(to_json(event)) + '\n'), events_path_);
  } catch (const Error& error) {
    lost_event_ = error;  // The guest's work is worth more than its events, so it runs on.
  }
}

void RunFiles::finish(const RunFacts& facts) {
  subscription_.reset();
  if (report_) {
    const std::string text = to_text(report(facts, telemetry_), 2) + '\n';
    write_all(report_.get(), bytes_of_text(text), report_path_);
  }
  if (lost_event_) throw Error{*lost_event_};
}

}  // namespace twinvm::control
