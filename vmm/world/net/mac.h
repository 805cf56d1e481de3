#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/fd.h"

namespace twinvm::net {

/// A card's address, such as "52:54:00:12:34:56". Throws an Error that quotes the text.
std::array<std::uint8_t, 6> parse_mac(const std::string& text);

/// Sends a frame from that address to everyone, so that switches learn where the card is now.
void announce(const Fd& frames, const std::array<std::uint8_t, 6>& mac);

}  // namespace twinvm::net
