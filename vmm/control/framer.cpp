#include "control/framer.h"

#include "base/error.h"

namespace twinvm::control {

std::optional<std::string> Framer::next() {
  if (scanned_ == 0) buffer_.erase(0, buffer_.find_first_not_of(" \t\r\n"));
  while (scanned_ < buffer_.size()) {
    const bool ended = ends_text(buffer_[scanned_++]);
    if (scanned_ > kLongestText) fail("a request may have {} bytes at most", kLongestText);
    if (depth_ > kDeepest) fail("a request may nest {} levels at most", kDeepest);
    if (!ended) continue;
    std::string text = buffer_.substr(0, scanned_);
    buffer_.erase(0, scanned_);
    scanned_ = depth_ = 0;
    in_string_ = escaped_ = false;
    return text;
  }
  return std::nullopt;
}

bool Framer::ends_text(char c) {
  // The specification lets a client get back in step with a byte that JSON cannot hold.
  const auto byte = static_cast<unsigned char>(c);
  const bool space = c == '\t' || c == '\r' || c == '\n';
  if (byte >= 0xfe || (byte < ' ' && (in_string_ || !space))) return true;

  if (in_string_) {
    in_string_ = escaped_ || c != '"';
    escaped_ = !escaped_ && c == '\\';
    return false;
  }
  in_string_ = c == '"';
  if (c == '{' || c == '[') ++depth_;
  if (c == '}' || c == ']') return depth_ == 0 || --depth_ == 0;
  return depth_ == 0 && c == '\n';
}

}  // namespace twinvm::control
