#include "tools/libvirt/properties.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"

namespace twinvm::libvirt {
namespace {

/// Two commas stand for one within an item.
std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> items(1);
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with(",,")) {
      items.back() += text[++at];
    } else if (text[at] == ',') {
      items.emplace_back();
    } else {
      items.back() += text[at];
    }
  }
  return items;
}

}  // namespace

Properties::Properties(std::string option, std::string_view text, const std::string& first)
    : option_(std::move(option)) {
  if (text.starts_with('{')) {
    read_json(text);
  } else {
    read_list(text, first);
  }
}

void Properties::read_list(std::string_view text, const std::string& first) {
  for (const std::string& item : split_at_commas(text)) {
    if (const std::size_t equals = item.find('='); equals != std::string::npos) {
      values_[item.substr(0, equals)] = item.substr(equals + 1);
    } else if (values_.empty() && !first.empty()) {
      values_[first] = item;
    } else {
      values_[item] = "on";
    }
  }
}

void Properties::read_json(std::string_view text) {
  const auto object = nlohmann::json::parse(text, nullptr, false);
  if (!object.is_object()) fail("{}: '{}' is not valid JSON", option_, text);
  const nlohmann::json members = object.flatten();
  for (const auto& member : members.items()) {
    const nlohmann::json& value = member.value();
    if (value.is_null()) continue;
    std::string name = member.key().substr(1);
    std::ranges::replace(name, '/', '.');
    values_[name] = value.is_string()    ? value.get<std::string>()
                    : value.is_boolean() ? (value.get<bool>() ? "on" : "off")
                                         : value.dump();
  }
}

std::optional<std::string> Properties::take(const std::string& name) {
  const auto entry = values_.extract(name);
  return entry ? std::optional{entry.mapped()} : std::nullopt;
}

std::string Properties::require(const std::string& name) {
  const std::optional<std::string> value = take(name);
  if (!value) fail("{} needs {}=", option_, name);
  return *value;
}

bool Properties::is_on(const std::string& name) {
  const std::string value = take(name).value_or("off");
  if (value != "on" && value != "off") fail("{}: {} is on or off, not '{}'", option_, name, value);
  return value == "on";
}

void Properties::ignore(std::initializer_list<const char*> names) {
  for (const char* name : names) values_.erase(name);
}

void Properties::allow(const std::string& name, std::initializer_list<std::string_view> values,
                       std::string_view advice) {
  const std::optional<std::string> value = take(name);
  if (value && std::ranges::count(values, *value) == 0) refuse(name + "=" + *value, advice);
}

void Properties::finish() const {
  if (!values_.empty()) refuse(values_.begin()->first + "=" + values_.begin()->second);
}

void Properties::refuse(std::string_view what, std::string_view advice) const {
  fail("{} {} is not supported{}{}", option_, what, advice.empty() ? "" : ": ", advice);
}

int descriptor_number(const std::string& text) {
  int number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0) {
    fail("fd={} is not a descriptor's number", text);
  }
  return number;
}

}  // namespace twinvm::libvirt
