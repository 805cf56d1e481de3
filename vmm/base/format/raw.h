#pragma once

#include <array>

#include "base/bytes.h"

namespace twinvm {

/// Serialises a system's C structure as its bytes: `archive(raw(registers))`.
template <Plain T>
std::array<std::uint8_t, sizeof(T)>& raw(T& value) {
  return reinterpret_cast<std::array<std::uint8_t, sizeof(T)>&>(value);
}

}  // namespace twinvm
