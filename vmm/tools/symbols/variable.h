#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace twinvm::symbols {

/// A variable or one of its fields, as DWARF describes it. It is good while its DebugInfo lives.
struct Variable {
  static Variable of(Dwarf_Die die, std::string function);

  /// Its fields and theirs, by their offsets. An array is one part, and so is a structure with very
  /// many fields.
  std::vector<std::pair<std::uint64_t, Variable>> parts() const;
  /// What follows its name for the byte at an offset, such as "[3].x".
  std::string element_at(std::uint64_t offset) const;

  std::string name;
  std::string function;  ///< Empty for a global.
  std::string source;    ///< FILE:LINE of its declaration.
  std::uint64_t size = 0;
  std::optional<Dwarf_Die> type;
};

// Small steps through DWARF.

std::vector<Dwarf_Die> children_of(Dwarf_Die parent);
std::string name_of(Dwarf_Die die);
std::optional<std::uint64_t> number_of(Dwarf_Die die, unsigned attribute);
/// FILE:LINE with a whole path, for a file that the unit of `die` names. Empty if there is none.
std::string source_text(Dwarf_Die die, const char* file, int line);

}  // namespace twinvm::symbols
