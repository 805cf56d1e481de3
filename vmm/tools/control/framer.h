#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace twinvm::control {

/// Cuts a stream into JSON texts. QMP has no delimiter: a text ends where its brackets balance.
/// Whatever else arrives comes out as texts too, for the parser to refuse. QMP's own additions to
/// JSON, single quotes around a string and the escape \', come out as plain JSON.
class Framer {
 public:
  static constexpr std::size_t kLongestText = 64 * 1024;
  static constexpr std::size_t kDeepest = 64;

  void feed(std::string_view bytes) { buffer_ += bytes; }

  /// The next whole text. Throws an Error if it is too long or too deeply nested.
  std::optional<std::string> next();

 private:
  bool ends_text(char c);
  void continue_string(char c);

  std::string buffer_;
  std::string text_;  ///< What the scanned part of the buffer stands for.
  std::size_t scanned_ = 0;
  std::size_t depth_ = 0;
  char quote_ = 0;  ///< That of the string which is being scanned.
  bool escaped_ = false;
};

}  // namespace twinvm::control
