#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "platforms/process/memory/range.h"
#include "tools/inject/fault.h"
#include "tools/symbols/object.h"
#include "tools/symbols/symbol_map.h"
#include "tools/trace/observer.h"

namespace twinvm::experiment {

using process::Range;
using trace::Tick;

/// The ELF files that a process has loaded. The first is its program.
struct Layout {
  struct Module : SymbolMap::Module {
    bool own = false;  ///< It is the program, or a library that is not the system's.
  };

  const Module* module_at(VirtualAddress address) const;
  bool has_symbol(std::string_view name) const;
  /// It has no malloc, as far as can be seen. So its data may be in any anonymous memory.
  bool allocates_itself() const { return !has_symbol("malloc"); }

  std::vector<Module> modules;
};

/// What a fault can hit, by the name that a report gives it.
struct Thing {
  std::string name;
  std::string kind;  ///< As for a Candidate.
  std::string source;
  std::size_t index = 0;  ///< Counts the things as they are met.
};

/// The memory around an address that belongs to one thing.
struct Holder {
  /// "[3].x", "+0x18", or nothing.
  std::string element_at(VirtualAddress address) const;

  Range range;
  const Thing* thing = nullptr;
  const symbols::Variable* variable = nullptr;
  Tick born = 0;            ///< On the clock of admitted instructions.
  std::string_view region;  ///< As in a Label, unless it is an ELF file's.
};

/// An instruction's place in the source.
struct Code : SymbolMap::Label {
  bool in_own_file = false;
  bool own = false;        ///< The user wrote it, as far as can be told.
  bool allocates = false;  ///< Its function looks like a wrapper of malloc.
  std::string where;       ///< "solve (solver.c:12)"
};

/// One call that has not returned.
struct Frame {
  VirtualAddress top;  ///< RSP before it.
  VirtualAddress call;
};

/// Gives names to the code and data of traced programs. All that it returns lasts as long as it
/// does.
class Catalogue {
 public:
  explicit Catalogue(const SymbolMap& symbols) : symbols_(symbols) {}

  const Layout& layout_of(SymbolMap::Areas areas);
  const Code& code_at(const Layout& layout, VirtualAddress address);
  /// The innermost of an instruction and the calls that led to it which is the user's own.
  const Code& own_code_at(const Layout& layout, VirtualAddress address,
                          std::span<const Frame> frames);
  /// Whether an instruction belongs to the function of that name, inlined or not.
  static bool is_in(const Layout& layout, VirtualAddress address, const std::string& function);

  const Thing& thing(const std::string& name, std::string_view kind,
                     const std::string& source = {});
  Holder in_file(const Layout::Module& module, VirtualAddress address);
  /// `block` has one thread's copies of the program's thread-local variables.
  Holder in_thread_locals(const Layout& layout, Range block, VirtualAddress address);
  /// `frame` is from the stack pointer to the top, of the function that is at `instruction`.
  Holder in_frame(const Layout& layout, VirtualAddress instruction, Range frame,
                  VirtualAddress address);
  const Thing& in_register(const Layout& layout, VirtualAddress instruction,
                           const inject::Place& place);
  /// What an allocator gives to the last of these calls. Null if no code of the user's has asked.
  const Thing* allocation(const Layout& layout, std::span<const Frame> frames);

  /// The program files that name a source file.
  const std::map<std::string, std::string>& programs_by_source() const {
    return programs_by_source_;
  }

 private:
  using Key = std::pair<const symbols::Object*, std::uint64_t>;
  struct Hash {
    std::size_t operator()(const Key& key) const {
      return std::hash<const void*>{}(key.first) ^ key.second;
    }
  };
  struct Slot {
    symbols::DebugInfo::Slot place;
    const Thing* thing = nullptr;
  };
  struct Frames {
    std::vector<Slot> slots;
    const Thing* rest = nullptr;
    const Thing* return_address = nullptr;
  };

  const Thing& thing(const symbols::Variable& variable, std::string_view kind,
                     const Layout::Module& module);
  const Frames& frames_at(const Layout& layout, VirtualAddress instruction);
  void note_source(const std::string& source, const Layout::Module& module);

  const SymbolMap& symbols_;
  std::map<std::vector<Key>, Layout> layouts_;
  std::map<std::string, Thing> things_;
  std::unordered_map<Key, Code, Hash> code_;
  std::unordered_map<Key, Frames, Hash> frames_;
  std::unordered_map<Key, const Thing*, Hash> data_;
  std::map<std::string, std::string> programs_by_source_;
};

}  // namespace twinvm::experiment
