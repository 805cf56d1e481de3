#include "tools/symbols/variable.h"

#include <dwarf.h>
#include <fmt/format.h>

#include <filesystem>

namespace twinvm::symbols {
namespace {

constexpr unsigned kDeepestType = 16;
constexpr std::size_t kMostParts = 256;

/// Without typedefs and qualifiers.
std::optional<Dwarf_Die> type_of(Dwarf_Die die) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &type) == nullptr ||
      dwarf_peel_type(&type, &type) < 0) {
    return std::nullopt;
  }
  return type;
}

std::uint64_t size_of(std::optional<Dwarf_Die> type) {
  Dwarf_Word size = 0;
  return type && dwarf_aggregate_size(&*type, &size) == 0 ? size : 0;
}

/// None unless it is a structure of the user's own. Those of bits are not told apart.
std::vector<std::pair<std::uint64_t, Variable>> fields_of(const Variable& whole) {
  std::vector<std::pair<std::uint64_t, Variable>> fields;
  std::optional<Dwarf_Die> type = whole.type;
  if (!type ||
      (dwarf_tag(&*type) != DW_TAG_structure_type && dwarf_tag(&*type) != DW_TAG_class_type))
    return {};
  if (const char* file = dwarf_decl_file(&*type);
      file != nullptr && std::string_view{file}.starts_with("/usr/"))
    return {};
  for (Dwarf_Die member : children_of(*type)) {
    if (dwarf_tag(&member) != DW_TAG_member && dwarf_tag(&member) != DW_TAG_inheritance) continue;
    if (dwarf_hasattr(&member, DW_AT_bit_size) != 0) return {};
    const auto offset = number_of(member, DW_AT_data_member_location);
    const std::string name = name_of(member);
    Variable field{name.empty() ? whole.name : whole.name + '.' + name, whole.function,
                   whole.source, size_of(type_of(member)), type_of(member)};
    if (offset && field.size != 0) fields.emplace_back(*offset, std::move(field));
  }
  return fields;
}

/// The counts of an array's dimensions. One that is not known is 0.
std::vector<std::uint64_t> dimensions_of(Dwarf_Die array) {
  std::vector<std::uint64_t> counts;
  for (const Dwarf_Die& range : children_of(array)) {
    const auto last = number_of(range, DW_AT_upper_bound);
    counts.push_back(number_of(range, DW_AT_count).value_or(last ? *last + 1 : 0));
  }
  return counts;
}

}  // namespace

std::vector<Dwarf_Die> children_of(Dwarf_Die parent) {
  std::vector<Dwarf_Die> children;
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child))
    children.push_back(child);
  return children;
}

std::string name_of(Dwarf_Die die) {
  const char* name = dwarf_diename(&die);
  return name != nullptr ? name : "";
}

std::optional<std::uint64_t> number_of(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&die, attribute, &found), &number) != 0)
    return std::nullopt;
  return number;
}

std::string source_text(Dwarf_Die die, const char* file, int line) {
  if (file == nullptr || line == 0) return {};
  Dwarf_Die unit;
  Dwarf_Attribute attribute;
  const char* folder = dwarf_formstring(
      dwarf_attr(dwarf_diecu(&die, &unit, nullptr, nullptr), DW_AT_comp_dir, &attribute));
  const std::filesystem::path path = std::filesystem::path{folder != nullptr ? folder : ""} / file;
  return fmt::format("{}:{}", path.lexically_normal().native(), line);
}

Variable Variable::of(Dwarf_Die die, std::string function) {
  int line = 0;
  dwarf_decl_line(&die, &line);
  return {name_of(die), std::move(function), source_text(die, dwarf_decl_file(&die), line),
          size_of(type_of(die)), type_of(die)};
}

std::vector<std::pair<std::uint64_t, Variable>> Variable::parts() const {
  if (size == 0 || name.empty()) return {};
  std::vector<std::pair<std::uint64_t, Variable>> all{{0, *this}};
  for (unsigned depth = 0; depth < kDeepestType; ++depth) {
    std::vector<std::pair<std::uint64_t, Variable>> finer;
    bool split = false;
    for (const auto& [start, part] : all) {
      const auto fields = fields_of(part);
      split = split || !fields.empty();
      if (fields.empty()) finer.emplace_back(start, part);
      for (const auto& [offset, field] : fields) finer.emplace_back(start + offset, field);
    }
    if (!split || finer.size() > kMostParts) break;
    all = std::move(finer);
  }
  return all;
}

std::string Variable::element_at(std::uint64_t offset) const {
  Variable part{.type = type};
  for (unsigned depth = 0; depth < kDeepestType && part.type; ++depth) {
    if (dwarf_tag(&*part.type) == DW_TAG_array_type) {
      const std::vector<std::uint64_t> counts = dimensions_of(*part.type);
      part.type = type_of(*part.type);
      const std::uint64_t element_size = size_of(part.type);
      if (element_size == 0) break;
      std::string indices;
      std::uint64_t index = offset / element_size;
      for (std::size_t i = counts.size(); i > 1 && counts[i - 1] != 0; index /= counts[--i]) {
        indices.insert(0, fmt::format("[{}]", index % counts[i - 1]));
      }
      part.name += fmt::format("[{}]{}", index, indices);
      offset %= element_size;
      continue;
    }
    const auto fields = fields_of(part);
    const auto holds = [&](const auto& field) { return offset - field.first < field.second.size; };
    const auto field = std::ranges::find_if(fields, holds);
    if (field == fields.end()) break;
    offset -= field->first;
    part = field->second;
  }
  return part.name;
}

}  // namespace twinvm::symbols
