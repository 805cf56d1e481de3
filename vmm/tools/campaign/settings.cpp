#include "tools/campaign/settings.h"

#include <fcntl.h>
#include <toml++/toml.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/fd.h"
#include "base/letter_case.h"
#include "base/units.h"
#include "tools/campaign/text.h"

namespace twinvm::campaign {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string hint_for(std::string_view key, const std::vector<std::string>& keys) {
  constexpr std::size_t kMostSlips = 2;
  constexpr std::size_t kLongerThanAny = 64;
  const std::string typed = lowered(key.substr(0, kLongerThanAny));
  const auto distance = [&](const std::string& known) { return edit_distance(typed, known); };
  const std::string& nearest = *std::ranges::min_element(keys, {}, distance);
  if (distance(nearest) <= kMostSlips) return fmt::format("did you mean '{}'?", nearest);
  return "the keys are the flags of 'twinvm campaign run --help', and 'command'";
}

std::string text_of_value(const toml::node& node, const std::string& origin) {
  if (const auto* text = node.as_string()) {
    // A path or an argument would end there.
    if (text->get().find('\0') != std::string::npos) fail("{}: text cannot hold \\u0000", origin);
    return text->get();
  }
  if (const auto* truth = node.as_boolean()) return truth->get() ? "true" : "false";
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  fail("{}: expected text in quotes, a number, or a list of those", origin);
}

/// The parser bounds the depth of brackets, but goes one call deeper for each part of a dotted key.
void refuse_deep_keys(std::string_view text, const std::string& name) {
  constexpr std::size_t kMostDots = 4096;
  std::size_t line = 1;
  for (std::size_t dots = 0; const char letter : text) {
    if (letter == '\n') ++line;
    if (letter == '.' && ++dots > kMostDots) {
      fail("{}:{}: a campaign file can have {} dots at most, and none in a key", name, line,
           kMostDots);
    }
  }
}

toml::table parse_toml(std::string_view text, const std::string& name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail("{} is in UTF-16; save it as UTF-8", name);
  }
  refuse_deep_keys(text, name);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    fail("{}:{}: {}", name, error.source().begin.line, printable(error.description()));
  }
}

}  // namespace

std::string read_campaign_file(const std::string& path) {
  const Fd file = open_file(path, O_RDONLY);
  std::string text(kMiB + 1, '\0');
  for (std::size_t size = 0; size < text.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(file.get(), &text[size], text.size() - size));
    if (checked(count, path) == 0) return text.substr(0, size);
    size += count;
  }
  fail("{} is too large for a campaign file, which can have 1 MiB at most", path);
}

std::vector<Setting> read_settings(std::string_view text, const std::string& name,
                                   const std::vector<std::string>& keys) {
  const toml::table table = parse_toml(text, name);
  std::multimap<toml::source_index, std::string> by_line;
  for (const auto& [key, node] : table) by_line.emplace(key.source().begin.line, key.str());

  std::vector<Setting> settings;
  for (const auto& [line, key] : by_line) {
    const toml::node& node = *table.get(key);
    if (node.is_table()) {
      fail("{}:{}: unknown section '{}'; a campaign file has none", name, line, printable(key));
    }
    if (std::ranges::find(keys, key) == keys.end()) {
      fail("{}:{}: unknown key '{}'; {}", name, line, printable(key), hint_for(key, keys));
    }
    Setting setting{.key = key, .origin = fmt::format("{}:{}: {}", name, line, key)};
    if (const toml::array* list = node.as_array()) {
      for (const toml::node& item : *list) {
        setting.values.push_back(text_of_value(item, setting.origin));
      }
    } else {
      setting.values.push_back(text_of_value(node, setting.origin));
    }
    settings.push_back(std::move(setting));
  }
  return settings;
}

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> items(1);
  int depth = 0;
  for (const char letter : text) {
    if (letter == '(' || letter == '<') ++depth;
    if (letter == ')' || letter == '>') --depth;
    if (letter == ',' && depth <= 0) {
      items.emplace_back();
    } else {
      items.back() += letter;
    }
  }
  for (std::string& item : items) item = std::string{trim(item)};
  return items;
}

}  // namespace twinvm::campaign
