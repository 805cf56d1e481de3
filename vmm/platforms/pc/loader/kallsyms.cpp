// Nothing says where the tables are, so each is found by its shape. Linux lays them out as
//
//     offsets, base, count, names, markers, ..., tokens, token index      until 6.3
//     count, names, markers, tokens, token index, offsets, base           since 6.4
//
// A name is a length and that many token numbers. A marker is the offset of every 256th name.

#include "platforms/pc/loader/kallsyms.h"

#include <algorithm>
#include <array>

namespace twinvm::pc {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kTokens = 256;
constexpr std::size_t kNamesPerMarker = 256;
constexpr std::size_t kAlignment = 8;
constexpr std::uint32_t kMostSymbols = 1 << 22;
constexpr std::uint64_t kKernelTextStart = 0xffff'ffff'8000'0000;

using TokenIndex = std::array<std::uint16_t, kTokens>;
using FirstMarkers = std::array<std::uint32_t, 4>;

struct Tokens {
  std::size_t start = 0;
  std::size_t end_of_index = 0;
  std::array<std::string_view, kTokens> text;
};

/// Reads the tokens on the assumption that the one for "0" is at `zero`.
std::optional<Tokens> read_tokens(ByteView data, std::size_t zero) {
  const std::string_view text = text_of(data);
  std::size_t end = zero;
  for (std::size_t token = '0'; token < kTokens; ++token) end = text.find('\0', end) + 1;
  end = round_up(end, kAlignment);
  if (end < zero || !fits(end, sizeof(TokenIndex), data.size())) return std::nullopt;

  const auto index = load<TokenIndex>(data, end);
  if (index[0] != 0 || index['0'] > zero) return std::nullopt;
  Tokens tokens{.start = zero - index['0'], .end_of_index = end + sizeof index};
  for (std::size_t token = 0, at = tokens.start; token < kTokens; ++token) {
    if (at != tokens.start + index[token]) return std::nullopt;
    tokens.text[token] = text.substr(at, text.find('\0', at) - at);
    at += tokens.text[token].size() + 1;
  }
  return tokens;
}

std::optional<Tokens> find_tokens(ByteView data) {
  // A character that occurs in some name is the token with its own number.
  constexpr auto kDigits = "0\0001\0002\0003\0004\0005\0006\0007\0008\0009\0"sv;
  for (std::size_t at = text_of(data).find(kDigits); at != std::string_view::npos;
       at = text_of(data).find(kDigits, at + 1)) {
    if (auto tokens = read_tokens(data, at)) return tokens;
  }
  return std::nullopt;
}

/// The first markers are zero, then numbers that grow by the size of 256 names.
bool starts_markers(const FirstMarkers& markers) {
  constexpr std::uint32_t kShortestName = 2, kLongestName = 128;
  return markers[0] == 0 && std::ranges::adjacent_find(markers, [](auto low, auto high) {
                              const std::uint32_t average = (high - low) / kNamesPerMarker;
                              return average < kShortestName || average > kLongestName;
                            }) == markers.end();
}

/// Takes one name off the front of `names`, which is left empty if there is no whole name.
ByteView take_name(ByteView& names) {
  constexpr std::uint8_t kMore = 0x80;
  if (names.size() < 2) return names = {};
  const bool wide = (names[0] & kMore) != 0;
  const std::size_t prefix = wide ? 2 : 1;
  const std::size_t length = wide ? names[0] - kMore + names[1] * kMore : names[0];
  if (!fits(prefix, length, names.size())) return names = {};
  const ByteView name = names.subspan(prefix, length);
  names = names.subspan(prefix + length);
  return name;
}

bool agrees_with(ByteView names, const FirstMarkers& markers) {
  const std::size_t size = names.size();
  return std::ranges::all_of(markers, [&](std::uint32_t marker) {
    if (size - names.size() != marker) return false;
    for (std::size_t i = 0; i < kNamesPerMarker; ++i) take_name(names);
    return true;
  });
}

/// Where the count is. The names follow it.
std::optional<std::size_t> find_count(ByteView data, std::size_t tokens) {
  std::size_t at = round_down(tokens, kAlignment);
  do {
    if (at == 0) return std::nullopt;
    at -= kAlignment;
  } while (!starts_markers(load<FirstMarkers>(data, at)));

  const auto markers = load<FirstMarkers>(data, at);
  while (at > 0) {
    at -= kAlignment;
    if (load<std::uint64_t>(data, at) < kMostSymbols &&
        agrees_with(data.subspan(at + kAlignment), markers)) {
      return at;
    }
  }
  return std::nullopt;
}

/// Reads `count` offsets at `start`, and their base after them.
std::vector<VirtualAddress> read_addresses(ByteView data, std::size_t start, std::size_t count) {
  const std::size_t size = round_up(count * sizeof(std::int32_t), kAlignment);
  if (!fits(start, size + sizeof(std::uint64_t), data.size())) return {};
  const auto base = load<std::uint64_t>(data, start + size);
  if (base < kKernelTextStart) return {};

  const auto offset = [&](std::size_t i) { return load<std::int32_t>(data, start + i * 4); };
  // Where per-CPU variables have absolute addresses, all other offsets are negated.
  const bool negated = offset(count - 1) < 0;
  std::vector<VirtualAddress> addresses;
  for (std::size_t i = 0; i < count; ++i) {
    const std::int64_t value = offset(i);
    addresses.emplace_back(!negated ? base + value : value < 0 ? base - 1 - value : value);
  }
  return addresses;
}

}  // namespace

std::vector<ElfSymbol> read_kallsyms(ByteView rodata) {
  const auto tokens = find_tokens(rodata);
  const auto count_at = tokens ? find_count(rodata, tokens->start) : std::nullopt;
  if (!count_at) return {};
  const auto count = load<std::uint32_t>(rodata, *count_at);
  if (count == 0) return {};

  const std::size_t size = round_up(count * sizeof(std::int32_t), kAlignment);
  auto addresses = read_addresses(rodata, *count_at - sizeof(std::uint64_t) - size, count);
  if (addresses.empty()) addresses = read_addresses(rodata, tokens->end_of_index, count);

  std::vector<ElfSymbol> symbols;
  ByteView names = rodata.subspan(*count_at + kAlignment);
  for (const VirtualAddress address : addresses) {
    std::string name;
    for (const std::uint8_t token : take_name(names)) name += tokens->text[token];
    if (name.empty()) return {};
    // A name starts with the letter that nm would give it.
    const bool function = "tTwW"sv.find(name[0]) != std::string_view::npos;
    symbols.push_back({name.substr(1), address, function});
  }
  return symbols;
}

}  // namespace twinvm::pc
