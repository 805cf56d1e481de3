#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace twinvm::net {

/// A card's address, such as "52:54:00:12:34:56". Throws an Error that quotes the text.
std::array<std::uint8_t, 6> parse_mac(const std::string& text);

}  // namespace twinvm::net
