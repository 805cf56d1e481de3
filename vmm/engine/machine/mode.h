#pragma once

#include <string_view>

#include "base/error.h"
#include "base/letter_case.h"

namespace twinvm {

enum class Mode { reliable, performance };

constexpr std::string_view name_of(Mode mode) {
  return mode == Mode::reliable ? "reliable" : "performance";
}

inline Mode parse_mode(std::string_view text) {
  for (const Mode mode : {Mode::reliable, Mode::performance}) {
    if (lowered(text) == name_of(mode)) return mode;
  }
  fail("'{}' is not a mode; the modes are reliable and performance", text);
}

}  // namespace twinvm
