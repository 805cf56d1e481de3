#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <string_view>

namespace twinvm::test {

using Fields = std::map<std::string, std::string>;

/// How many lines of an --events file have all these text fields.
std::size_t count_events(std::string_view events, const Fields& fields);

/// Whether there is an `error` event of that class, about that kind of part, with that action.
testing::AssertionResult has_error(std::string_view events, const std::string& severity,
                                   const std::string& part, const std::string& action,
                                   Fields more = {});

/// Waits until the file has `count` such lines. False if it has not within a minute.
[[nodiscard]] bool await_events(const std::string& path, const Fields& fields,
                                std::size_t count = 1);

}  // namespace twinvm::test
