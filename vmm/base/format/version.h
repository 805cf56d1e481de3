#pragma once

#include <cstdint>

namespace twinvm {

/// Of the stored format. It covers every `serialize`, so it changes whenever one of them does.
constexpr std::uint32_t kFormatVersion = 2;

/// Begins state that says by itself which version it is of.
struct VersionMark {
  std::uint64_t ones = ~std::uint64_t{0};
  std::uint64_t version = kFormatVersion;
};

/// What an archive derives from to say which version it reads or writes.
struct Versioned {
  explicit Versioned(std::uint32_t number) : version(number) {}
  virtual ~Versioned() = default;

  std::uint32_t version;
};

/// For use in a `serialize`: fields that came with `version`. Older bytes leave them as they are.
void since(std::uint32_t version, auto& archive, auto&&... fields) {
  if (dynamic_cast<const Versioned&>(archive).version >= version) archive(fields...);
}

/// For fields that later versions keep in another place.
void until(std::uint32_t version, auto& archive, auto&&... fields) {
  if (dynamic_cast<const Versioned&>(archive).version <= version) archive(fields...);
}

}  // namespace twinvm
