// The Interpreter's control flow, variables and tests.

#include <fmt/format.h>
#include "base/error.h"
#include "tools/images/grub.h"

namespace twinvm::images::grub {
namespace {

constexpr unsigned kDeepestCall = 100;

/// In bytes of words, so it bounds both time and memory. Real scripts take a thousandth of it.
constexpr std::size_t kMostWork = 16 * kMiB;

bool is_among(const std::string& word, std::initializer_list<std::string_view> all) {
  return std::ranges::count(all, word) != 0;
}

}  // namespace

bool Interpreter::run(const Block& block) {
  if (++depth_ > kDeepestCall) fail("it calls or includes itself without end");
  for (const Statement& statement : block) {
    if (!returning_) succeeded_ = run(statement);
  }
  --depth_;
  return succeeded_;
}

bool Interpreter::run(const Statement& statement) {
  const std::string& keyword = statement.keyword;
  const std::vector<Block>& blocks = statement.blocks;
  const Words words = expand(statement.words);
  if (keyword == "if") {
    for (std::size_t at = 0; at < blocks.size(); at += 2) {
      if (at + 1 == blocks.size()) return run(blocks[at]);
      if (run(blocks[at])) return run(blocks[at + 1]);
    }
  } else if (keyword == "while" || keyword == "until") {
    while (!returning_ && run(blocks[0]) == (keyword == "while") &&
           !expand(statement.words).empty())
      run(blocks[1]);
  } else if (keyword == "for") {
    for (std::size_t at = 3; at < words.size(); ++at) {
      set(words[1] + '=' + words[at]);
      run(blocks[1]);
    }
  } else if (keyword == "return") {
    returning_ = true;
    return words.size() > 1 ? words[1] == "0" : succeeded_;
  } else if (words.size() > 1 && !blocks.empty()) {
    if (keyword == "function") functions_[words[1]] = blocks.data();
    if (keyword == "menuentry" || keyword == "submenu") add_item(words, blocks[0]);
  } else if (!words.empty()) {
    return command(words[0], Arguments{words}.subspan(1));
  }
  return true;
}

bool Interpreter::call(const Block& body, Arguments arguments) {
  Words outer = std::exchange(parameters_, {arguments.begin(), arguments.end()});
  run(body);
  parameters_ = std::move(outer);
  returning_ = false;
  return succeeded_;
}

bool Interpreter::source(const Place& file) {
  const std::optional<std::string> text = volumes_.read_text(*file.volume, file.path);
  if (!text) return false;
  work_ += text->size();
  return run(scripts_.emplace_back(parse(*text)));
}

/// A variable outside quotes may give any number of words.
auto Interpreter::expand(std::span<const Word> words) -> Words {
  constexpr std::size_t kPerWord = 32;
  Words expanded;
  for (const Word& word : words) {
    bool begun = false;
    for (const Piece& piece : word) {
      const std::string text = piece.is_variable ? value_of(piece.text) : piece.text;
      if ((work_ += text.size() + kPerWord) > kMostWork) fail("it runs without end");
      if (piece.quoted && !std::exchange(begun, true)) expanded.emplace_back();
      for (const char letter : text) {
        if (piece.is_variable && !piece.quoted &&
            (letter == ' ' || letter == '\t' || letter == '\n')) {
          begun = false;
          continue;
        }
        if (!std::exchange(begun, true)) expanded.emplace_back();
        expanded.back() += letter;
      }
    }
  }
  return expanded;
}

std::string Interpreter::value_of(const std::string& name) const {
  if (name == "?") return succeeded_ ? "0" : "1";
  if (name == "#") return std::to_string(parameters_.size());
  if (name == "@" || name == "*") return fmt::to_string(fmt::join(parameters_, " "));
  if (const std::size_t number = std::strtoul(name.c_str(), nullptr, 10); number != 0) {
    return number <= parameters_.size() ? parameters_[number - 1] : "";
  }
  if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
  return name.starts_with("feature_") ? "y" : "";
}

void Interpreter::set(const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals != std::string::npos)
    variables_[assignment.substr(0, equals)] = assignment.substr(equals + 1);
}

bool Interpreter::test(Arguments words) {
  bool any = false, all = true;
  for (auto start = words.begin();; ++start) {
    const auto end = std::find_if(start, words.end(), [](const auto& word) {
      return is_among(word, {"-a", "-o"});
    });
    bool negated = false;
    for (; end - start > 1 && *start == "!"; ++start) negated = !negated;
    all = all && test_one({start, end}) != negated;
    if (end == words.end()) return any || all;
    if (*end == "-o") any = std::exchange(all, true) || any;
    start = end;
  }
}

bool Interpreter::test_one(Arguments words) {
  if (words.size() == 1) return !words[0].empty();
  if (words.size() == 2 && is_among(words[0], {"-n", "-z"}))
    return words[1].empty() == (words[0] == "-z");
  if (words.size() == 2) {
    const auto [volume, path] = place_of(words[1]);
    return (words[0] != "-d" && volumes_.has(*volume, path)) ||
           (is_among(words[0], {"-d", "-e"}) && volumes_.has(*volume, path + '/'));
  }
  if (words.size() != 3) return false;
  const std::string& how = words[1];
  const auto order = how.starts_with('-') ? std::strtol(words[0].c_str(), nullptr, 0) <=>
                                                std::strtol(words[2].c_str(), nullptr, 0)
                                          : words[0] <=> words[2];
  if (std::is_eq(order)) return is_among(how, {"=", "==", "<=", ">=", "-eq", "-le", "-ge"});
  return is_among(how, {"!=", "-ne"}) ||
         (std::is_lt(order) ? is_among(how, {"<", "<=", "-lt", "-le"})
                            : is_among(how, {">", ">=", "-gt", "-ge"}));
}

}  // namespace twinvm::images::grub
