#include "tools/symbols/symbol_map.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "base/checksum.h"
#include "base/fd.h"
#include "tools/symbols/object.h"

namespace twinvm {
namespace {

using symbols::Names;
using symbols::Span;

constexpr std::string_view kKernelArea = "[kernel]";

/// A kernel's section, by the symbols that linker scripts put around it.
struct Borders {
  std::string_view section, first, last;
};

constexpr std::array kKernelSections{Borders{".text", "_stext", "_etext"},
                                     Borders{".rodata", "__start_rodata", "__end_rodata"},
                                     Borders{".data", "_sdata", "_edata"},
                                     Borders{".init.text", "_sinittext", "_einittext"},
                                     Borders{".bss", "__bss_start", "__bss_stop"},
                                     Borders{".bss", "__bss_start", "_end"}};

/// An ELF file that the guest has loaded.
struct Loaded {
  symbols::Object* object = nullptr;
  const Area* first = nullptr;
  std::uint64_t bias = 0;  ///< From linked addresses to the guest's.
  Span span;               ///< In the guest, with the zeros that follow its data.
};

Span span_of(const Area& area) { return {area.start.value, area.size}; }
SymbolMap::Extent extent_of(Span span, std::uint64_t bias = 0) {
  return {VirtualAddress{span.start + bias}, span.size};
}

bool is_file(const Area& area) { return !area.name.starts_with('['); }

std::string region_of(const Area& area) {
  if (is_file(area)) return area.name.substr(area.name.rfind('/') + 1);
  return area.name.substr(1, area.name.size() - 2);
}

const Area* area_at(SymbolMap::Areas areas, std::uint64_t address) {
  const auto found =
      std::ranges::find_if(areas, [&](const Area& area) { return span_of(area).holds(address); });
  return found == areas.end() ? nullptr : &*found;
}

/// Nothing, unless `first` starts the file's segments and the others lie where they belong. A file
/// can also be mapped just to be read.
std::optional<Loaded> as_loaded(SymbolMap::Areas areas, const Area& first,
                                symbols::Object& object) {
  const std::vector<symbols::Object::Segment>& segments = object.segments();
  if (segments.empty() || first.offset != round_down(segments.front().offset, kPageSize)) return {};
  const std::uint64_t bias = first.start.value - round_down(segments.front().span.start, kPageSize);
  for (const symbols::Object::Segment& segment : segments) {
    const std::uint64_t start = segment.span.start + bias;
    const Area* area = area_at(areas, start);
    const bool in_place = area != nullptr && area->name == first.name &&
                          area->offset + (start - area->start.value) == segment.offset;
    if (!in_place && segment.file_size > 0) return {};
  }
  const std::uint64_t end = round_up(segments.back().span.end() + bias, kPageSize);
  return Loaded{&object, &first, bias, {first.start.value, end - first.start.value}};
}

Names index_symbols(std::vector<Symbol> symbols) {
  std::vector<Names::Entry> entries;
  entries.reserve(symbols.size());
  for (Symbol& symbol : symbols)
    entries.push_back({std::move(symbol.name), {symbol.address.value}});
  symbols::reach_to_next(entries, UINT64_MAX);
  return Names{std::move(entries)};
}

}  // namespace

struct SymbolMap::Library {
  std::mutex mutex;
  std::map<std::string, symbols::Object> objects;
  Names kernel;

  /// From the lowest up, which puts the program before its libraries.
  std::vector<Loaded> loaded(Areas areas) {
    std::vector<Loaded> files;
    for (const Area& area : areas) {
      if (!is_file(area)) continue;
      symbols::Object& object = objects.try_emplace(area.name, area.name).first->second;
      if (const auto file = as_loaded(areas, area, object)) files.push_back(*file);
    }
    std::ranges::sort(files, {}, [](const Loaded& file) { return file.span.start; });
    return files;
  }

  std::optional<Span> kernel_section(const Borders& borders) {
    const std::vector<Span>& first = kernel.find(borders.first);
    const std::vector<Span>& last = kernel.find(borders.last);
    if (first.empty() || last.empty() || last[0].start <= first[0].start) return std::nullopt;
    return Span{first[0].start, last[0].start - first[0].start};
  }

  Label kernel_label(const Area& area, std::uint64_t address) {
    Label label{.region = region_of(area)};
    const Names::Entry* entry = kernel.at(address);
    if (entry != nullptr && span_of(area).holds(entry->span.start)) {
      label.symbol = symbols::demangle(entry->name);
    }
    for (const Borders& borders : kKernelSections) {
      if (kernel_section(borders).value_or(Span{}).holds(address)) label.section = borders.section;
    }
    return label;
  }
};

SymbolMap::SymbolMap(std::vector<Symbol> symbols) : library_(std::make_unique<Library>()) {
  library_->kernel = index_symbols(std::move(symbols));
}

SymbolMap::~SymbolMap() = default;

SymbolMap::Label SymbolMap::label(Areas areas, VirtualAddress address) const {
  const std::scoped_lock lock{library_->mutex};
  const Area* area = area_at(areas, address.value);
  if (area == nullptr) return {};
  if (area->name == kKernelArea) return library_->kernel_label(*area, address.value);
  for (const Loaded& file : library_->loaded(areas)) {
    if (!file.span.holds(address.value) || (is_file(*area) && area->name != file.first->name)) {
      continue;
    }
    const std::uint64_t linked = address.value - file.bias;
    auto [symbol, source] = file.object->place_at(linked);
    return {region_of(*file.first), file.object->section_at(linked), std::move(symbol),
            std::move(source)};
  }
  return {.region = region_of(*area)};
}

std::vector<SymbolMap::Module> SymbolMap::modules(Areas areas) const {
  const std::scoped_lock lock{library_->mutex};
  std::vector<Module> all;
  for (const Loaded& file : library_->loaded(areas)) {
    all.push_back({file.object, file.first->name, file.bias, extent_of(file.span)});
  }
  return all;
}

std::vector<Area> SymbolMap::divided(Areas areas) const {
  const std::scoped_lock lock{library_->mutex};
  const std::vector<Loaded> files = library_->loaded(areas);
  std::vector<Area> parts;
  for (const Area& area : areas) {
    Span rest = span_of(area);
    for (const Loaded& file : files) {
      if (is_file(area) || rest.size == 0 || !file.span.holds(rest.start)) continue;
      const Span zeros{rest.start, std::min(rest.end(), file.span.end()) - rest.start};
      parts.push_back({VirtualAddress{zeros.start}, zeros.size, file.first->name,
                       file.first->offset + (zeros.start - file.span.start)});
      rest = {zeros.end(), rest.size - zeros.size};
    }
    if (rest.size > 0)
      parts.push_back({VirtualAddress{rest.start}, rest.size, area.name, area.offset});
  }
  return parts;
}

SymbolMap::Fingerprints SymbolMap::fingerprints() const {
  const std::scoped_lock lock{library_->mutex};
  Fingerprints all;
  for (const auto& [path, object] : library_->objects) {
    if (!object.segments().empty()) all[path] = checksum(read_file(path));
  }
  return all;
}

std::vector<std::string> SymbolMap::forget_changed(const Fingerprints& fingerprints) {
  const std::scoped_lock lock{library_->mutex};
  std::vector<std::string> changed;
  for (const auto& [path, sum] : fingerprints) {
    std::error_code gone;
    const bool readable =
        std::filesystem::is_regular_file(path, gone) && ::access(path.c_str(), R_OK) == 0;
    if (readable && checksum(read_file(path)) == sum) continue;
    library_->objects.try_emplace(path, "");
    changed.push_back(path);
  }
  return changed;
}

std::vector<SymbolMap::Extent> SymbolMap::region(Areas areas, std::string_view name) const {
  std::vector<Extent> extents;
  for (const Area& area : divided(areas)) {
    if (region_of(area) == name) extents.push_back(extent_of(span_of(area)));
  }
  return extents;
}

std::vector<SymbolMap::Extent> SymbolMap::section(Areas areas, std::string_view name) const {
  const std::scoped_lock lock{library_->mutex};
  for (const Loaded& file : library_->loaded(areas)) {
    if (const auto span = file.object->section(name)) return {extent_of(*span, file.bias)};
  }
  for (const Borders& borders : kKernelSections) {
    if (borders.section != name) continue;
    if (const auto span = library_->kernel_section(borders)) return {extent_of(*span)};
  }
  return {};
}

std::vector<SymbolMap::Extent> SymbolMap::symbol(Areas areas, std::string_view name) const {
  const std::scoped_lock lock{library_->mutex};
  std::vector<Extent> extents;
  for (const Loaded& file : library_->loaded(areas)) {
    for (const Span& span : file.object->symbols().find(name)) {
      extents.push_back(extent_of(span, file.bias));
    }
    if (!extents.empty()) return extents;
  }
  for (const Span& span : library_->kernel.find(name)) {
    const Area* area = area_at(areas, span.start);
    if (area == nullptr) continue;
    extents.push_back(
        extent_of({span.start, std::min(span.end(), span_of(*area).end()) - span.start}));
  }
  return extents;
}

}  // namespace twinvm
