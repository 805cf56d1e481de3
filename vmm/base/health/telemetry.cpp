#include "base/health/telemetry.h"

#include <algorithm>
#include <array>

namespace twinvm {

std::string_view name_of(Event::Kind kind) {
  constexpr std::array kNames{
      "fault", "divergence", "repair", "rollback",    "rewrite", "switch_requested", "switch",
      "pause", "resume",     "save",   "save_failed", "error",   "removal",          "standby"};
  return kNames.at(static_cast<std::size_t>(kind));
}

void Samples::add(Duration sample) {
  constexpr std::size_t kKept = 4096;
  if (recent_.size() < kKept) recent_.emplace_back();
  recent_[count_++ % kKept] = sample;
  max_ = std::max(max_, sample);
}

Duration Samples::median() const {
  if (recent_.empty()) return {};
  std::vector sorted = recent_;
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

Telemetry::Subscription::Subscription(Telemetry& telemetry, Listener listener)
    : telemetry_(telemetry) {
  const std::scoped_lock lock{telemetry_.listeners_mutex_};
  telemetry_.listeners_.emplace(this, std::move(listener));
}

Telemetry::Subscription::~Subscription() {
  const std::scoped_lock lock{telemetry_.listeners_mutex_};
  telemetry_.listeners_.erase(this);
}

void Telemetry::emit(Event event) {
  const std::scoped_lock lock{listeners_mutex_};
  event.time = elapsed();
  for (const auto& [subscription, listener] : listeners_) listener(event);
}

Statistics Telemetry::statistics() const {
  const std::scoped_lock lock{statistics_mutex_};
  return statistics_;
}

}  // namespace twinvm
