#include "tools/images/grub_syntax.h"

#include <algorithm>
#include <optional>

#include "base/error.h"

namespace twinvm::images::grub {
namespace {

constexpr unsigned kDeepestBlock = 50;

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  /// Up to one of these keywords, which it takes and leaves in `ended_by_`. With none, to the end.
  Block block(std::initializer_list<std::string_view> ends) {
    if (++depth_ > kDeepestBlock) refuse("blocks are nested too deeply");
    Block statements;
    for (;;) {
      skip(" \t\n;");
      if (at_ == text_.size()) {
        if (ends.size() != 0) refuse(fmt::format("'{}' is missing", *std::rbegin(ends)));
        break;
      }
      Word first = word();
      const bool plain = first.size() == 1 && !first[0].is_variable && !first[0].quoted;
      const std::string keyword = plain ? first[0].text : "";
      ended_by_ = keyword;
      if (std::ranges::count(ends, keyword) != 0) break;
      statements.push_back(statement({keyword, {std::move(first)}}));
    }
    --depth_;
    return statements;
  }

  void quoted_until(std::optional<char> end, Word& word) {
    word.push_back({.quoted = true});
    while (at_ < text_.size() && text_[at_] != end) {
      const bool escapes =
          text_[at_] == '\\' && at_ + 1 < text_.size() &&
          std::string_view{"$\"\\\n"}.find(text_[at_ + 1]) != std::string_view::npos;
      if (escapes) ++at_;
      if (!escapes && text_[at_] == '$') {
        variable(word, true);
      } else if (const char letter = text_[at_++]; !escapes || letter != '\n') {
        add(word, letter, true);
      }
    }
    if (end && at_++ == text_.size()) refuse("a quote is not closed");
  }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    fail("in line {}, {}", std::ranges::count(text_.substr(0, at_), '\n') + 1, what);
  }

  bool next_is(std::string_view letters) const {
    return at_ < text_.size() && letters.find(text_[at_]) != std::string_view::npos;
  }

  /// Also comments, and line ends that are escaped.
  void skip(std::string_view letters) {
    for (;;) {
      if (next_is("#")) at_ = std::min(text_.find('\n', at_), text_.size());
      const bool continued = text_.substr(at_).starts_with("\\\n");
      if (!continued && !next_is(letters)) return;
      at_ += continued ? 2 : 1;
    }
  }

  Statement statement(Statement made) {
    if (made.keyword == "if") {
      do {
        made.blocks.push_back(block({"then"}));
        made.blocks.push_back(block({"elif", "else", "fi"}));
      } while (ended_by_ == "elif");
      if (ended_by_ == "else") made.blocks.push_back(block({"fi"}));
      return made;
    }
    const bool loops = made.keyword == "while" || made.keyword == "until";
    while (!loops && (skip(" \t"), at_ < text_.size()) && !next_is("\n;{}"))
      made.words.push_back(word());
    if (loops || made.keyword == "for") {
      made.blocks.push_back(block({"do"}));
      made.blocks.push_back(block({"done"}));
    }
    if (made.keyword == "function") skip(" \t\n");
    if (next_is("{")) {
      ++at_;
      made.blocks.push_back(block({"}"}));
    }
    return made;
  }

  Word word() {
    if (next_is("{}")) return {{std::string{text_[at_++]}}};
    Word made;
    while (at_ < text_.size() && !next_is(" \t\n;{}")) {
      if (next_is("$")) {
        variable(made, false);
        continue;
      }
      const char letter = text_[at_++];
      if (letter == '"') {
        quoted_until('"', made);
      } else if (letter == '\'') {
        const std::size_t end = text_.find('\'', at_);
        if (end == std::string_view::npos) refuse("a quote is not closed");
        made.push_back({std::string{text_.substr(at_, end - at_)}, false, true});
        at_ = end + 1;
      } else if (letter != '\\' || at_ == text_.size()) {
        add(made, letter, false);
      } else if (const char escaped = text_[at_++]; escaped != '\n') {
        add(made, escaped, true);
      }
    }
    return made;
  }

  void variable(Word& word, bool quoted) {
    ++at_;
    const bool braced = next_is("{");
    const std::size_t start = at_ += braced ? 1 : 0;
    while (at_ < text_.size() &&
           (std::isalnum(static_cast<unsigned char>(text_[at_])) != 0 || next_is("_")))
      ++at_;
    if (at_ == start && next_is("?#@*")) ++at_;
    if (braced && !next_is("}")) refuse("a variable's name is not closed");
    if (at_ == start && !braced) return add(word, '$', quoted);
    word.push_back({std::string{text_.substr(start, at_ - start)}, true, quoted});
    at_ += braced ? 1 : 0;
  }

  static void add(Word& word, char letter, bool quoted) {
    if (word.empty() || word.back().is_variable || word.back().quoted != quoted)
      word.push_back({.quoted = quoted});
    word.back().text += letter;
  }

  std::string_view text_;
  std::size_t at_ = 0;
  unsigned depth_ = 0;
  std::string ended_by_;
};

}  // namespace

Block parse(std::string_view script) { return Parser{script}.block({}); }

Word parse_quoted(std::string_view text) {
  Word word;
  Parser{text}.quoted_until(std::nullopt, word);
  return word;
}

}  // namespace twinvm::images::grub
