#pragma once

#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "base/health/incident.h"
#include "base/health/telemetry.h"
#include "base/ration.h"

namespace twinvm::ras {

/// The one place that decides what an error means for its part and for the run.
struct Policy {
  enum class Response { carry_on, remove_part, stop };

  /// Faults that strike anywhere, as radiation does, are spread over the cores. So a core's
  /// threshold rises by this much for each error of the next worst.
  static constexpr double kPeerWeight = 3;

  // The recent errors at which a part is taken out of service. 0 means never.
  unsigned core_threshold = 10;
  unsigned page_threshold = 3;
  unsigned device_threshold = 5;

  /// `recent` counts this error too. `peer` is the most that another core has.
  constexpr Response respond(Severity severity, Part::Kind kind, double recent, double peer) const {
    constexpr double kFadedSince = 0.5;
    if (severity == Severity::fatal) return Response::stop;
    const unsigned threshold = kind == Part::Kind::core     ? core_threshold
                               : kind == Part::Kind::page   ? page_threshold
                               : kind == Part::Kind::device ? device_threshold
                                                            : 0;
    const double allowance = kind == Part::Kind::core ? kPeerWeight * peer : 0;
    const bool over = threshold != 0 && recent + kFadedSince >= threshold + allowance;
    return over ? Response::remove_part : Response::carry_on;
  }
};

/// Hears of every error, keeps the counts, and applies the Policy. However many errors there are,
/// its memory and the rate of its events are bounded. Any thread may call.
class Health {
 public:
  /// An error counts for 1/e as much after this long.
  static constexpr Duration kMemory = 10min;
  static constexpr std::size_t kMostParts = 1024;
  static constexpr std::size_t kMostQueued = 64;

  struct Account {
    std::array<std::uint64_t, 3> errors{};  ///< By Severity.
    double recent = 0;                      ///< Errors, each weighed by its age.
    double held_against = 0;                ///< Those of them since it was last removed.
    std::optional<Action> removal;
  };

  struct Summary {
    std::map<Part, Account> parts;
    std::deque<Event> queue;  ///< The latest errors that were announced.
  };

  explicit Health(Telemetry& telemetry, Policy policy = {})
      : telemetry_(telemetry), policy_(policy) {}

  /// Returns whether the part must now be taken out of service. A fatal error is thrown as an
  /// Error with status 123, and its detail as the message.
  bool report(const Incident& incident);

  /// Reports a fatal error. `evidence` is for the report that goes with the core file.
  [[noreturn]] void stop(Part part, std::string detector, std::string message,
                         std::string evidence = {});

  void removed(const Part& part, Action how, const std::string& detail);

  /// Counts the errors that a resumed guest met before. They no longer weigh against the part.
  void recall(const Part& part, const std::array<std::uint64_t, 3>& errors);

  /// Whether one core has had so much of the blame that more evidence is worth its price.
  bool suspects_a_core();

  Summary summary();

  /// Set once there has been a fatal error.
  std::optional<std::string> evidence() const;

  Telemetry& telemetry() const { return telemetry_; }

 private:
  /// The events about one kind of part.
  struct Outlet {
    Ration ration{100ms, 100};
    std::int64_t suppressed = 0;
  };

  void fade();
  Account& account_of(const Part& part);
  double worst_core(const Part& except) const;
  std::optional<Event> announce(const Incident& incident);

  Telemetry& telemetry_;
  const Policy policy_;
  mutable std::mutex mutex_;
  Summary summary_;
  std::map<Part::Kind, Outlet> outlets_;
  Instant faded_ = Clock::now();
  std::optional<std::string> evidence_;
};

}  // namespace twinvm::ras
