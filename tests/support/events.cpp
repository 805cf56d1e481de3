#include "support/events.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/fd.h"
#include "support/eventually.h"

namespace twinvm::test {

std::size_t count_events(std::string_view events, const Fields& fields) {
  std::size_t count = 0;
  for (std::size_t end = 0; (end = events.find('\n')) != std::string_view::npos;) {
    const std::string_view line = std::exchange(events, events.substr(end + 1)).substr(0, end);
    const auto in_line = [&](const auto& field) {
      return line.find(fmt::format(R"("{}":"{}")", field.first, field.second)) !=
             std::string_view::npos;
    };
    count += std::ranges::all_of(fields, in_line) ? 1 : 0;
  }
  return count;
}

testing::AssertionResult has_error(std::string_view events, const std::string& severity,
                                   const std::string& part, const std::string& action,
                                   Fields more) {
  more.insert({{"event", "error"}, {"class", severity}, {"part", part}, {"action", action}});
  if (count_events(events, more) != 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << events;
}

bool await_events(const std::string& path, const Fields& fields, std::size_t count) {
  return eventually([&] { return count_events(text_of(read_file(path)), fields) >= count; }, 1min,
                    10ms);
}

}  // namespace twinvm::test
