#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace twinvm::campaign {

/// HTML that is known to be what its author meant. Text gets into it only by being escaped.
class Markup {
 public:
  Markup() = default;

  /// Fills in a literal's braces as fmt does. Numbers and Markup go in as they are.
  template <std::size_t kSize, class... Values>
  explicit Markup(const char (&pattern)[kSize], const Values&... values)
      : html_(fmt::format(fmt::runtime(pattern), safe(values)...)) {}

  Markup& operator+=(const Markup& more) {
    html_ += more.html_;
    return *this;
  }

  bool empty() const { return html_.empty(); }
  const std::string& html() const { return html_; }

 private:
  static const std::string& safe(const Markup& markup) { return markup.html_; }

  template <class Number>
  requires std::is_arithmetic_v<Number>
  static Number safe(Number number) { return number; }

  static std::string safe(std::string_view text) {
    std::string html;
    for (const char letter : text) {
      const bool special = std::string_view{"&<>\"'"}.find(letter) != std::string_view::npos;
      html += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
    }
    return html;
  }

  std::string html_;
};

}  // namespace twinvm::campaign
