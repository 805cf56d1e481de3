#pragma once

#include <cstdint>
#include <string_view>

#include "base/clock.h"

namespace twinvm {

// Each of these throws an Error that quotes the text and shows a valid form.

/// "150ms", "1.5s", "2min". The unit is required, except for "0".
Duration parse_duration(std::string_view text);

/// "512M", "2G", "2GiB", all in powers of 1024. A bare number is MiB.
std::uint64_t parse_size(std::string_view text);

/// Decimal, or hexadecimal after "0x".
std::uint64_t parse_number(std::string_view text);

std::string_view trim(std::string_view text);

}  // namespace twinvm
