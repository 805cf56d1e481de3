#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace twinvm::fuzz {

/// One parser, for libFuzzer and for the unit tests.
struct Target {
  std::string_view name;
  /// Takes any bytes, and says whether the parser did. It may throw an Error and nothing else.
  bool (*parse)(ByteView input);
  /// Inputs that it takes.
  std::vector<Bytes> (*seeds)();

  /// The same as `parse`, but an Error is a refusal.
  bool takes(ByteView input) const;
};

std::span<const Target> targets();

}  // namespace twinvm::fuzz
