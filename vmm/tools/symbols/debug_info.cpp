#include "tools/symbols/debug_info.h"

#include <dwarf.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

namespace twinvm::symbols {
namespace {

constexpr unsigned kDeepestScope = 200;
constexpr unsigned kStackPointerNumber = 7;

void each_range(Dwarf_Die& die, const auto& visit) {
  Dwarf_Addr base = 0, start = 0, end = 0;
  for (std::ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
    // The linker leaves code that it dropped at 0.
    if (start != 0) visit(start, end);
  }
}

std::span<const Dwarf_Op> location_at(Dwarf_Die die, unsigned attribute, std::uint64_t address) {
  Dwarf_Attribute found;
  Dwarf_Op* ops = nullptr;
  std::size_t count = 0;
  if (dwarf_getlocation_addr(dwarf_attr(&die, attribute, &found), address, &ops, &count, 1) != 1)
    return {};
  return {ops, count};
}

std::string place_of_call(Dwarf_Die inlined) {
  Dwarf_Die unit;
  Dwarf_Files* files = nullptr;
  if (dwarf_getsrcfiles(dwarf_diecu(&inlined, &unit, nullptr, nullptr), &files, nullptr) != 0)
    return {};
  const char* file =
      dwarf_filesrc(files, number_of(inlined, DW_AT_call_file).value_or(0), nullptr, nullptr);
  return source_text(inlined, file,
                     static_cast<int>(number_of(inlined, DW_AT_call_line).value_or(0)));
}

}  // namespace

// dwarf_addrdie would need .debug_aranges, which clang does not write.
DebugInfo::DebugInfo(Elf* loaded, Elf* described)
    : dwarf_(dwarf_begin_elf(described, DWARF_C_READ, nullptr), &dwarf_end),
      frames_(dwarf_getcfi_elf(loaded), &dwarf_cfi_end) {
  Dwarf_Die root{};
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &root, nullptr) == 0;) {
    roots_.push_back(root);
    each_range(root, [&](std::uint64_t start, std::uint64_t end) {
      units_.emplace(end, Unit{start, root});
    });
  }
}

Dwarf_Die* DebugInfo::unit_at(std::uint64_t address) {
  const auto unit = units_.upper_bound(address);
  return unit == units_.end() || unit->second.start > address ? nullptr : &unit->second.root;
}

void DebugInfo::index(Dwarf_Die parent, const std::string& prefix, unsigned depth) {
  if (depth == kDeepestScope || (depth == 0 && !indexed_.insert(dwarf_dieoffset(&parent)).second))
    return;
  for (Dwarf_Die die : children_of(parent)) {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_subprogram) {
      each_range(die, [&](std::uint64_t start, std::uint64_t end) {
        functions_.emplace(end, Unit{start, die});
      });
    } else if (tag == DW_TAG_variable) {
      index_variable(die, prefix);
    }
    if (dwarf_haschildren(&die) != 0)
      index(die, tag == DW_TAG_subprogram ? name_of(die) : prefix, depth + 1);
  }
}

/// Only if it is in one place for as long as the program or its thread lives.
void DebugInfo::index_variable(Dwarf_Die die, const std::string& function) {
  Dwarf_Attribute location, indirect;
  Dwarf_Op* ops = nullptr;
  std::size_t count = 0;
  if (dwarf_getlocation(dwarf_attr(&die, DW_AT_location, &location), &ops, &count) != 0) return;
  const bool of_thread = count == 2 && (ops[1].atom == DW_OP_form_tls_address ||
                                        ops[1].atom == DW_OP_GNU_push_tls_address);
  if (!of_thread && (count != 1 || (ops->atom != DW_OP_addr && ops->atom != DW_OP_addrx))) return;
  Dwarf_Addr place = ops->number;
  if (ops->atom == DW_OP_addrx && dwarf_getlocation_attr(&location, ops, &indirect) == 0)
    dwarf_formaddr(&indirect, &place);
  // The linker leaves data that it dropped at 0.
  if (place == 0 && !of_thread) return;
  for (auto& [offset, part] : Variable::of(die, function).parts())
    (of_thread ? thread_locals_ : globals_).emplace(place + offset, std::move(part));
}

void DebugInfo::index_all() {
  for (const Dwarf_Die& root : std::exchange(roots_, {})) index(root, "", 0);
}

const DebugInfo::Variables& DebugInfo::globals() {
  index_all();
  return globals_;
}

const DebugInfo::Variables& DebugInfo::thread_locals() {
  index_all();
  return thread_locals_;
}

/// The function first, and then ever smaller parts of it.
std::vector<Dwarf_Die> DebugInfo::scopes_at(std::uint64_t address) {
  const Dwarf_Die* unit = unit_at(address);
  if (unit != nullptr) index(*unit, "", 0);
  const auto function = functions_.upper_bound(address);
  if (function == functions_.end() || function->second.start > address) return {};
  std::vector<Dwarf_Die> scopes{function->second.root};
  for (std::size_t depth = 0; depth < std::min<std::size_t>(scopes.size(), kDeepestScope);
       ++depth) {
    for (Dwarf_Die die : children_of(scopes[depth])) {
      const bool nests =
          dwarf_tag(&die) == DW_TAG_lexical_block || dwarf_tag(&die) == DW_TAG_inlined_subroutine;
      if (nests && scopes.size() == depth + 1 && dwarf_haspc(&die, address) == 1)
        scopes.push_back(die);
    }
  }
  return scopes;
}

std::vector<SourcePlace> DebugInfo::places_at(std::uint64_t address) {
  Dwarf_Die* unit = unit_at(address);
  if (unit == nullptr) return {{}};
  Dwarf_Line* line = dwarf_getsrc_die(unit, address);
  int number = 0;
  dwarf_lineno(line, &number);
  std::vector<SourcePlace> places{
      {.source = source_text(*unit, dwarf_linesrc(line, nullptr, nullptr), number)}};
  std::vector<Dwarf_Die> scopes = scopes_at(address);
  for (; !scopes.empty(); scopes.pop_back()) {
    if (dwarf_tag(&scopes.back()) != DW_TAG_inlined_subroutine) continue;
    places.back().function = name_of(scopes.back());
    places.push_back({.source = place_of_call(scopes.back())});
  }
  return places;
}

/// Those of inner scopes come first.
std::vector<DebugInfo::Local> DebugInfo::locals_at(std::uint64_t address) {
  std::vector<Local> locals;
  std::string function;
  for (Dwarf_Die scope : scopes_at(address)) {
    if (dwarf_tag(&scope) != DW_TAG_lexical_block) function = name_of(scope);
    for (Dwarf_Die die : children_of(scope)) {
      if (dwarf_tag(&die) != DW_TAG_variable && dwarf_tag(&die) != DW_TAG_formal_parameter)
        continue;
      const std::span<const Dwarf_Op> location = location_at(die, DW_AT_location, address);
      if (!location.empty()) locals.push_back({die, function, location});
    }
  }
  std::ranges::reverse(locals);
  return locals;
}

std::optional<DebugInfo::Slot> DebugInfo::slot_of(Dwarf_Op op, Dwarf_Die function,
                                                  std::uint64_t address) const {
  auto offset = static_cast<std::int64_t>(op.number);
  unsigned base = op.atom - DW_OP_breg0;
  if (op.atom == DW_OP_fbreg) {
    const std::span<const Dwarf_Op> frame_base = location_at(function, DW_AT_frame_base, address);
    if (frame_base.size() != 1) return std::nullopt;
    if (frame_base[0].atom == DW_OP_call_frame_cfa) return Slot{false, offset};
    base = frame_base[0].atom - DW_OP_reg0;
  }
  // The tables for unwinding say how far that register is from the start of the frame.
  Dwarf_Frame* found = nullptr;
  dwarf_cfi_addrframe(frames_.get(), address, &found);
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> frame{found, &std::free};
  Dwarf_Op* rule = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_cfa(frame.get(), &rule, &count) == 0 && count == 1 && rule->atom == DW_OP_bregx &&
      rule->number == base) {
    return Slot{false, offset - static_cast<std::int64_t>(rule->number2)};
  }
  return base == kStackPointerNumber ? std::optional{Slot{true, offset}} : std::nullopt;
}

std::vector<DebugInfo::Slot> DebugInfo::slots_at(std::uint64_t address) {
  std::vector<Slot> slots;
  for (const Local& local : locals_at(address)) {
    const auto slot =
        local.location.size() == 1
            ? slot_of(local.location[0], functions_.upper_bound(address)->second.root, address)
            : std::nullopt;
    if (!slot) continue;
    for (auto& [offset, part] : Variable::of(local.die, local.function).parts()) {
      slots.push_back({slot->from_stack_pointer, slot->offset + static_cast<std::int64_t>(offset),
                       std::move(part)});
    }
  }
  return slots;
}

std::optional<Variable> DebugInfo::in_register(std::uint64_t address, unsigned number) {
  const auto names_it = [&](const Dwarf_Op& op) {
    return op.atom == DW_OP_regx ? op.number == number
                                 : op.atom <= DW_OP_reg31 && op.atom == DW_OP_reg0 + number;
  };
  for (const Local& local : locals_at(address)) {
    if (std::ranges::any_of(local.location, names_it))
      return Variable::of(local.die, local.function);
  }
  return std::nullopt;
}

}  // namespace twinvm::symbols
