#pragma once

// The framing and the encodings of gdb's remote protocol. Nothing here trusts its input.

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace twinvm::gdb {

constexpr std::size_t kLargestPacket = 16 * kKiB;

struct Message {
  enum class Kind {
    packet,
    garbled,    ///< A packet with a wrong checksum, or too long.
    interrupt,  ///< Ctrl-C.
    resend,     ///< The last reply arrived garbled.
  };

  Kind kind = Kind::packet;
  std::string payload;

  bool operator==(const Message&) const = default;
};

/// Finds the messages in a stream of bytes, and skips whatever else is there.
class PacketParser {
 public:
  /// Gives the message that ends with this byte, if one does.
  std::optional<Message> take(char byte);

 private:
  enum class State { between, payload, escaped, checksum };

  void store(char byte);
  Message finish();

  State state_ = State::between;
  std::string payload_;
  std::string checksum_;
  std::uint8_t sum_ = 0;
};

/// The packet that carries `payload`, which may hold any bytes.
std::string frame(std::string_view payload);

/// What the functions below throw for text that is not what they read.
struct Malformed {};

std::string to_hex(ByteView bytes);
Bytes from_hex(std::string_view text);
std::uint64_t hex_number(std::string_view text);

/// Takes the text before `separator` off `text`, with the separator. Without one it takes all.
std::string_view cut(std::string_view& text, char separator);

}  // namespace twinvm::gdb
