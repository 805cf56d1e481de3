#include "base/units.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <initializer_list>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/error.h"

namespace twinvm {
namespace {

struct Unit {
  std::string_view name;
  double scale;
};

std::optional<std::uint64_t> parse_quantity(std::string_view text,
                                            std::initializer_list<Unit> units) {
  constexpr double kLargest = 1e18;
  text = trim(text);
  double number = 0;
  const auto [rest, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc{}) return std::nullopt;

  std::string name{trim({rest, text.end()})};
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto* unit = std::ranges::find(units, name, &Unit::name);
  if (unit == units.end()) return std::nullopt;
  const double value = number * unit->scale;
  if (value >= 0 && value < kLargest) return static_cast<std::uint64_t>(value);
  return std::nullopt;
}

}  // namespace

Duration parse_duration(std::string_view text) {
  if (trim(text) == "0") return {};
  const auto value = parse_quantity(
      text,
      {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}});
  if (!value) fail("'{}' is not a time; write it with a unit, like 10ms or 1.5s", text);
  return Duration{*value};
}

std::uint64_t parse_size(std::string_view text) {
  constexpr double kTiB = 1024.0 * kGiB;
  // clang-format off
  const auto value = parse_quantity(text, {
      {"", kMiB},
      {"k", kKiB}, {"kb", kKiB}, {"kib", kKiB},
      {"m", kMiB}, {"mb", kMiB}, {"mib", kMiB},
      {"g", kGiB}, {"gb", kGiB}, {"gib", kGiB},
      {"t", kTiB}, {"tb", kTiB}, {"tib", kTiB}});
  // clang-format on
  if (!value) fail("'{}' is not a size; write it like 512M or 2GiB", text);
  return *value;
}

std::uint64_t parse_number(std::string_view text) {
  std::string_view digits = trim(text);
  const bool hexadecimal = digits.starts_with("0x") || digits.starts_with("0X");
  if (hexadecimal) digits.remove_prefix(2);
  std::uint64_t value = 0;
  const auto [rest, error] =
      std::from_chars(digits.begin(), digits.end(), value, hexadecimal ? 16 : 10);
  if (error != std::errc{} || rest != digits.end()) {
    fail("'{}' is not a number; write it like 42 or 0x2a", text);
  }
  return value;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

}  // namespace twinvm
