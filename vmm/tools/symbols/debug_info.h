#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tools/symbols/variable.h"

namespace twinvm::symbols {

/// A place in the source.
struct SourcePlace {
  std::string function;  ///< Empty unless it was inlined.
  std::string source;    ///< FILE:LINE
};

/// What DWARF says of one file, in the addresses that it was linked for.
class DebugInfo {
 public:
  /// `loaded` has the code, and `described` the DWARF. They may be the same.
  DebugInfo(Elf* loaded, Elf* described);

  bool empty() const { return units_.empty(); }

  /// The inlined functions that hold an instruction, innermost first, and last its real function.
  std::vector<SourcePlace> places_at(std::uint64_t address);

  using Variables = std::map<std::uint64_t, Variable>;
  /// Those with a fixed address, by that.
  const Variables& globals();
  /// By their offsets in a thread's block.
  const Variables& thread_locals();

  struct Slot {
    /// From the stack pointer, or else from where that was before the call of the function.
    bool from_stack_pointer = false;
    std::int64_t offset = 0;
    Variable variable;
  };
  /// The variables that are on the stack while an instruction runs.
  std::vector<Slot> slots_at(std::uint64_t address);
  /// The one that is in a register then, by DWARF's number.
  std::optional<Variable> in_register(std::uint64_t address, unsigned number);

 private:
  struct Unit {
    std::uint64_t start = 0;
    Dwarf_Die root;
  };
  struct Local {
    Dwarf_Die die;
    std::string function;
    std::span<const Dwarf_Op> location;
  };

  Dwarf_Die* unit_at(std::uint64_t address);
  void index(Dwarf_Die parent, const std::string& prefix, unsigned depth);
  void index_variable(Dwarf_Die die, const std::string& function);
  void index_all();
  std::vector<Dwarf_Die> scopes_at(std::uint64_t address);
  std::vector<Local> locals_at(std::uint64_t address);
  std::optional<Slot> slot_of(Dwarf_Op op, Dwarf_Die function, std::uint64_t address) const;

  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf_;
  std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> frames_;
  std::vector<Dwarf_Die> roots_;
  std::map<std::uint64_t, Unit> units_;  ///< By the end of each range of their code.

  // Of the units that have been asked about.
  std::set<Dwarf_Off> indexed_;
  std::map<std::uint64_t, Unit> functions_;
  Variables globals_;
  Variables thread_locals_;
};

}  // namespace twinvm::symbols
