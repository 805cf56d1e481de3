#pragma once

#include <string>
#include <string_view>

namespace twinvm {

/// The form in which a keyword that a user has typed is compared. Only ASCII letters change.
inline std::string lowered(std::string_view text) {
  std::string result{text};
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

}  // namespace twinvm
