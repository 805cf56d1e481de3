#include "tools/control/watch.h"

#include <cstdio>
#include <deque>
#include <nlohmann/json.hpp>
#include <thread>

namespace twinvm::control {
namespace {

constexpr Duration kRefresh = 500ms;
constexpr std::size_t kEventsShown = 8;

std::string describe(const Json& event) {
  constexpr std::size_t kWidth = 79;
  const Json data = event.value("data", Json::object());
  std::string line = fmt::format("{:<15}", event.value("event", ""));
  for (const auto& field : data.items()) {
    if (field.key() == "seconds") continue;
    // As JSON, so that no text from a guest reaches the terminal as a control sequence.
    line += field.value().is_number_float()
                ? fmt::format(" {}={:.1f}", field.key(), field.value().get<double>())
                : fmt::format(" {}={}", field.key(), field.value().dump(-1, ' ', true));
  }
  return line.substr(0, kWidth);
}

std::string render(const Json& now, const Json& before, const std::deque<std::string>& events) {
  const auto gain = [&](const char* field) {
    return now.value(field, 0.0) - before.value(field, 0.0);
  };
  const double seconds = std::max(gain("wall_seconds"), 1e-9);
  std::string view =
      fmt::format("{} mode, {}, {} host, up {:.0f} s\n\n", now.value("mode", ""),
                  now.value("status", ""), now.value("host", ""), now.value("wall_seconds", 0.0));
  view += fmt::format("{:<18}{:>10}{:>12}\n", "", "total", "per second");
  for (const char* field : {"checkpoints", "faults_injected", "divergences", "rollbacks",
                            "pages_repaired", "mode_switches"}) {
    view += fmt::format("{:<18}{:>10}{:>12.1f}\n", field, now.value(field, 0ULL),
                        gain(field) / seconds);
  }
  view += fmt::format(
      "\noverhead {:.1f}% of the time; recovery {:.1f} ms median, {:.1f} ms at most\n\n",
      100 * gain("overhead_seconds") / seconds, now.value("/recovery_ms/median"_json_pointer, 0.0),
      now.value("/recovery_ms/max"_json_pointer, 0.0));
  for (const std::string& event : events) view += event + '\n';
  return view;
}

}  // namespace

int watch(Client& client, bool terminal) {
  constexpr std::string_view kClearScreen = "\x1b[H\x1b[J";
  std::deque<std::string> events;
  client.on_event = [&](const Json& event) {
    events.push_back(describe(event));
    if (events.size() > kEventsShown) events.pop_front();
  };
  try {
    for (Json before = Json::object();; std::this_thread::sleep_for(kRefresh)) {
      const Json now = client.execute("query-statistics", Json::object());
      if (terminal) {
        fmt::print("{}{}", kClearScreen, render(now, before, events));
      } else {
        fmt::print("{}\n", to_text(now));
      }
      checked(std::fflush(stdout), "stdout");
      before = now;
    }
  } catch (const Client::HungUp&) {
    if (terminal) fmt::print("The guest has ended.\n");
    return 0;
  }
}

}  // namespace twinvm::control
