#pragma once

#include <string>
#include <string_view>

namespace twinvm::images {

/// Text without what editors on Windows add: a byte order mark, and a carriage return on each line.
inline std::string plain_lines(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) plain += text[at];
  }
  return plain;
}

}  // namespace twinvm::images
