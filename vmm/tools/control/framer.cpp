#include "tools/control/framer.h"

#include <utility>

#include "base/error.h"

namespace twinvm::control {

std::optional<std::string> Framer::next() {
  if (scanned_ == 0) buffer_.erase(0, buffer_.find_first_not_of(" \t\r\n"));
  while (scanned_ < buffer_.size()) {
    const bool ended = ends_text(buffer_[scanned_++]);
    if (scanned_ > kLongestText) fail("a request may have {} bytes at most", kLongestText);
    if (depth_ > kDeepest) fail("a request may nest {} levels at most", kDeepest);
    if (!ended) continue;
    buffer_.erase(0, scanned_);
    scanned_ = depth_ = 0;
    quote_ = 0;
    escaped_ = false;
    return std::exchange(text_, {});
  }
  return std::nullopt;
}

bool Framer::ends_text(char c) {
  text_ += c;
  // The specification lets a client get back in step with a byte that JSON cannot hold.
  const auto byte = static_cast<unsigned char>(c);
  const bool space = c == '\t' || c == '\r' || c == '\n';
  if (byte >= 0xfe || (byte < ' ' && (quote_ != 0 || !space))) return true;

  if (quote_ != 0) {
    continue_string(c);
  } else if (c == '"' || c == '\'') {
    quote_ = c;
    text_.back() = '"';
  } else if (c == '{' || c == '[') {
    ++depth_;
  } else if (c == '}' || c == ']') {
    return depth_ == 0 || --depth_ == 0;
  }
  return depth_ == 0 && c == '\n';
}

/// `c` is at the end of the text already.
void Framer::continue_string(char c) {
  if (std::exchange(escaped_, !escaped_ && c == '\\')) {
    if (c == '\'') text_.erase(text_.size() - 2, 1);
  } else if (c == quote_) {
    quote_ = 0;
    text_.back() = '"';
  } else if (c == '"') {
    text_.insert(text_.size() - 1, 1, '\\');
  }
}

}  // namespace twinvm::control
