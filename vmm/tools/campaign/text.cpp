#include "tools/campaign/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>

namespace twinvm::campaign {
namespace {

/// The length of the character at the start, or 0 if it is malformed or a control character.
std::size_t printable_length(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0xa0, 0x800, 0x10000};
  const auto first = static_cast<std::uint8_t>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(first));
  if (length == 0) return first >= ' ' && first <= '~' ? 1 : 0;
  if (length == 1 || length >= kLeast.size() || length > text.size()) return 0;
  char32_t code = first & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

bool needs_no_quotes(unsigned char letter) {
  return std::isalnum(letter) != 0 ||
         std::string_view{"%+,-./:=@_"}.find(static_cast<char>(letter)) != std::string_view::npos;
}

/// Three significant digits of a number below 1000.
std::string three_digits(double value) {
  if (value < 1) return fmt::format("{:.3g}", value);
  return fmt::format("{:.{}f}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else if (text.front() == '\n' || text.front() == '\t') {
      result += text.front() == '\n' ? "\\n" : "\\t";
    } else {
      result += fmt::format("\\x{:02x}", static_cast<std::uint8_t>(text.front()));
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string shell_words(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    if (!word.empty() && std::ranges::all_of(word, needs_no_quotes)) {
      line += word;
      continue;
    }
    line += '\'';
    for (const char letter : word) line += letter == '\'' ? "'\\''" : std::string(1, letter);
    line += '\'';
  }
  return line;
}

std::string time_text(Duration duration) {
  const double seconds = to_seconds(duration);
  if (duration >= 1s) return three_digits(seconds) + " s";
  if (duration >= 1ms) return three_digits(seconds * 1e3) + " ms";
  return three_digits(seconds * 1e6) + " us";
}

std::string amount_text(double amount) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  std::size_t prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) amount /= 1000;
  return three_digits(amount) + kPrefixes[prefix];
}

std::string amount_text(const Estimate& amount) {
  if (amount.margin() == 0) return amount_text(amount.value);
  return fmt::format("{} ({}-{})", amount_text(amount.value), amount_text(amount.low),
                     amount_text(amount.high));
}

std::string share_text(const Estimate& share) {
  if (share.margin() == 0) return fmt::format("{:.4g}%", share.value * 100);
  const int digits = share.margin() < 0.002 ? 2 : 1;
  return fmt::format("{1:.{0}f}% ({2:.{0}f}-{3:.{0}f})", digits, share.value * 100, share.low * 100,
                     share.high * 100);
}

}  // namespace twinvm::campaign
