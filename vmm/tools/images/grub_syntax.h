#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace twinvm::images::grub {

/// A part of a word.
struct Piece {
  std::string text;
  bool is_variable = false;
  bool quoted = false;
};

using Word = std::vector<Piece>;

struct Statement;
using Block = std::vector<Statement>;

/// A command. `if` has its conditions and branches as blocks, by turns, and perhaps one more for
/// `else`. `while` and `until` have a condition and a body. Others have a body or nothing.
struct Statement {
  std::string keyword;  ///< The first word, if that is plain text.
  std::vector<Word> words;
  std::vector<Block> blocks;
};

/// Reads GRUB's script language. Throws an Error that gives the line.
Block parse(std::string_view script);

/// Reads text as if it stood between double quotes.
Word parse_quoted(std::string_view text);

}  // namespace twinvm::images::grub
