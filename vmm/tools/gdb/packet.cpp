#include "tools/gdb/packet.h"

#include <fmt/format.h>

#include <charconv>
#include <numeric>
#include <utility>

namespace twinvm::gdb {
namespace {

constexpr char kStart = '$', kEnd = '#', kEscape = '}', kRepeat = '*', kControlC = '\x03';
constexpr char kEscapeBit = 0x20;
constexpr std::size_t kChecksumDigits = 2;

std::optional<std::uint64_t> parse_hex(std::string_view text) {
  std::uint64_t value = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), value, 16);
  return error == std::errc{} && rest == text.end() ? std::optional{value} : std::nullopt;
}

}  // namespace

std::optional<Message> PacketParser::take(char byte) {
  if (byte == kStart) {
    *this = {};
    state_ = State::payload;
  } else if (state_ == State::between) {
    if (byte == kControlC) return Message{Message::Kind::interrupt};
    if (byte == '-') return Message{Message::Kind::resend};
  } else if (state_ == State::checksum) {
    checksum_ += byte;
    if (checksum_.size() == kChecksumDigits) return finish();
  } else if (byte == kEnd) {
    state_ = State::checksum;
  } else {
    store(byte);
  }
  return std::nullopt;
}

void PacketParser::store(char byte) {
  sum_ += static_cast<std::uint8_t>(byte);
  const bool escaped = std::exchange(state_, State::payload) == State::escaped;
  if (!escaped && byte == kEscape) {
    state_ = State::escaped;
  } else if (payload_.size() <= kLargestPacket) {
    payload_ += escaped ? static_cast<char>(byte ^ kEscapeBit) : byte;
  }
}

Message PacketParser::finish() {
  state_ = State::between;
  if (parse_hex(checksum_) != sum_ || payload_.size() > kLargestPacket) {
    return {Message::Kind::garbled};
  }
  return {Message::Kind::packet, std::move(payload_)};
}

std::string frame(std::string_view payload) {
  std::string body;
  for (const char byte : payload) {
    const bool special = byte == kStart || byte == kEnd || byte == kEscape || byte == kRepeat;
    if (special) body += kEscape;
    body += special ? static_cast<char>(byte ^ kEscapeBit) : byte;
  }
  const auto sum = static_cast<std::uint8_t>(std::accumulate(body.begin(), body.end(), 0));
  return fmt::format("{}{}{}{:02x}", kStart, body, kEnd, sum);
}

std::string to_hex(ByteView bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

Bytes from_hex(std::string_view text) {
  if (text.size() % 2 != 0) throw Malformed{};
  Bytes bytes;
  for (; !text.empty(); text.remove_prefix(2)) bytes.push_back(hex_number(text.substr(0, 2)));
  return bytes;
}

std::uint64_t hex_number(std::string_view text) {
  const auto value = parse_hex(text);
  if (!value) throw Malformed{};
  return *value;
}

std::string_view cut(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(first.size() + 1, text.size()));
  return first;
}

}  // namespace twinvm::gdb
