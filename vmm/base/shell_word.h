#pragma once

#include <string>

namespace twinvm {

/// Text as one word for a shell.
inline std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  const bool plain =
      !text.empty() && text.find_first_of(" \t\n'\"\\$`*?[]{}()<>|&;#~!") == std::string::npos;
  return plain ? text : word + "'";
}

}  // namespace twinvm
