#include "base/health/health.h"

#include <cmath>

namespace twinvm::ras {

bool Health::report(const Incident& incident) {
  const auto severity = static_cast<std::size_t>(incident.severity);
  std::unique_lock lock{mutex_};
  fade();
  Account& account = account_of(incident.part);
  account.errors.at(severity) += incident.count;
  account.recent += static_cast<double>(incident.count);
  account.held_against += static_cast<double>(incident.count);
  const Policy::Response response = policy_.respond(
      incident.severity, incident.part.kind, account.held_against, worst_core(incident.part));
  if (response == Policy::Response::stop && !evidence_) evidence_.emplace();
  std::optional<Event> event = announce(incident);
  lock.unlock();

  telemetry_.count([&](Statistics& all) { all.errors.at(severity) += incident.count; });
  if (event) telemetry_.emit(std::move(*event));
  if (response == Policy::Response::stop) throw Error{incident.detail, status::kUnrecovered};
  return response == Policy::Response::remove_part;
}

void Health::stop(Part part, std::string detector, std::string message, std::string evidence) {
  {
    const std::scoped_lock lock{mutex_};
    evidence_ = std::move(evidence);
  }
  report(
      {std::move(part), Severity::fatal, std::move(detector), Action::stopped, std::move(message)});
  throw std::logic_error{"the policy let a fatal error pass"};
}

std::optional<Event> Health::announce(const Incident& incident) {
  Outlet& outlet = outlets_[incident.part.kind];
  const auto count = static_cast<std::int64_t>(incident.count);
  const Duration now = telemetry_.elapsed();
  if (!outlet.ration.take(now) && incident.severity != Severity::fatal) {
    outlet.suppressed += count;
    return std::nullopt;
  }
  if (summary_.queue.size() == kMostQueued) summary_.queue.pop_front();
  return summary_.queue.emplace_back(Event{Event::Kind::error,
                                           {{"class", std::string{name_of(incident.severity)}},
                                            {"part", std::string{name_of(incident.part.kind)}},
                                            {"name", incident.part.name},
                                            {"detector", incident.detector},
                                            {"action", std::string{name_of(incident.action)}},
                                            {"detail", incident.detail},
                                            {"count", count},
                                            {"suppressed", std::exchange(outlet.suppressed, 0)}},
                                           now});
}

void Health::removed(const Part& part, Action how, const std::string& detail) {
  {
    const std::scoped_lock lock{mutex_};
    Account& account = account_of(part);
    account.removal = how;
    account.held_against = 0;
  }
  telemetry_.count([&](Statistics& all) {
    ++(how == Action::retired   ? all.pages_retired
       : how == Action::drained ? all.cores_drained
                                : all.devices_offline);
  });
  telemetry_.emit({Event::Kind::removal,
                   {{"part", std::string{name_of(part.kind)}},
                    {"name", part.name},
                    {"action", std::string{name_of(how)}},
                    {"detail", detail}}});
}

void Health::recall(const Part& part, const std::array<std::uint64_t, 3>& errors) {
  const std::scoped_lock lock{mutex_};
  account_of(part).errors = errors;
}

bool Health::suspects_a_core() {
  const std::scoped_lock lock{mutex_};
  if (policy_.core_threshold == 0) return false;
  fade();
  return std::ranges::any_of(summary_.parts, [this](const auto& entry) {
    return entry.first.kind == Part::Kind::core &&
           entry.second.held_against > Policy::kPeerWeight * worst_core(entry.first);
  });
}

Health::Summary Health::summary() {
  const std::scoped_lock lock{mutex_};
  fade();
  return summary_;
}

std::optional<std::string> Health::evidence() const {
  const std::scoped_lock lock{mutex_};
  return evidence_;
}

void Health::fade() {
  const Duration age = Clock::now() - faded_;
  if (age < 1s) return;
  faded_ += age;
  const double weight = std::exp(-to_seconds(age) / to_seconds(kMemory));
  for (auto& [part, account] : summary_.parts) {
    account.recent *= weight;
    account.held_against *= weight;
  }
}

/// Only pages are numerous. The one that is least likely to fail again makes room.
Health::Account& Health::account_of(const Part& part) {
  auto& parts = summary_.parts;
  if (parts.size() >= kMostParts && !parts.contains(part)) {
    parts.erase(std::ranges::min_element(parts, {}, [](const auto& entry) {
      return std::pair{entry.first.kind != Part::Kind::page, entry.second.held_against};
    }));
  }
  return parts[part];
}

double Health::worst_core(const Part& except) const {
  double worst = 0;
  for (const auto& [part, account] : summary_.parts) {
    if (part.kind != Part::Kind::core) break;  // They come first.
    if (part != except) worst = std::max(worst, account.held_against);
  }
  return worst;
}

}  // namespace twinvm::ras
