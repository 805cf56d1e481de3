#include "tools/experiment/traced/catalogue.h"

#include <fmt/format.h>

#include <algorithm>

namespace twinvm::experiment {
namespace {

std::string last_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

Range range_of(symbols::Span span, std::uint64_t bias) {
  return {VirtualAddress{span.start + bias},
          VirtualAddress{std::min(span.end(), UINT64_MAX - bias) + bias}};
}

bool is_described(const Layout::Module& module) {
  return module.own && !module.object->debug_info().empty();
}

/// The variable at an address or else the gap between two, as far as that is `within`.
Holder among(const symbols::DebugInfo::Variables& variables, std::uint64_t bias, Range within,
             VirtualAddress address) {
  const auto next = variables.upper_bound(address.value - bias);
  if (next != variables.end()) within.end = VirtualAddress{next->first + bias};
  if (next == variables.begin()) return {within};
  const auto& [start, variable] = *std::prev(next);
  const Range range = range_of({start, variable.size}, bias);
  return range.contains(address) ? Holder{range, nullptr, &variable}
                                 : Holder{{range.end, within.end}};
}

/// A local variable of a system's header is not the user's. `this` is declared nowhere.
std::string_view kind_of(const symbols::Variable& local, const Code& code) {
  const bool own = local.source.empty() ? code.own : !local.source.starts_with("/usr/");
  return own ? "stack" : "other";
}

/// As DWARF numbers them. Flags and the like hold no variable.
std::optional<unsigned> dwarf_number(const inject::Place& place) {
  constexpr std::array<unsigned, cpu::kGeneralRegisters> kGeneral{0, 2, 1,  3,  7,  6,  4,  5,
                                                                  8, 9, 10, 11, 12, 13, 14, 15};
  constexpr unsigned kFirstVector = 17, kFirstOfAvx512 = 67, kLow = cpu::VectorState::kRegisters;
  const auto* general = std::get_if<inject::Register>(&place);
  if (general != nullptr && general->index < kGeneral.size()) return kGeneral.at(general->index);
  const auto* vector = std::get_if<inject::VectorRegister>(&place);
  if (vector == nullptr) return std::nullopt;
  return vector->index < kLow ? kFirstVector + vector->index
                              : kFirstOfAvx512 + vector->index - kLow;
}

}  // namespace

const Layout::Module* Layout::module_at(VirtualAddress address) const {
  const auto found = std::ranges::find_if(
      modules, [&](const Module& each) { return address - each.extent.start < each.extent.size; });
  return found == modules.end() ? nullptr : &*found;
}

bool Layout::has_symbol(std::string_view name) const {
  return std::ranges::any_of(
      modules, [&](const Module& each) { return !each.object->symbols().find(name).empty(); });
}

std::string Holder::element_at(VirtualAddress address) const {
  if (variable != nullptr) return variable->element_at(address - range.start);
  return thing->name.starts_with('(') ? "" : fmt::format("+{:#x}", address - range.start);
}

const Layout& Catalogue::layout_of(SymbolMap::Areas areas) {
  Layout layout;
  std::vector<Key> key;
  for (const SymbolMap::Module& module : symbols_.modules(areas)) {
    const bool system = module.path.starts_with("/usr/") || module.path.starts_with("/lib");
    layout.modules.push_back({module, key.empty() || !system});
    key.emplace_back(module.object, module.bias);
  }
  return layouts_.try_emplace(std::move(key), std::move(layout)).first->second;
}

void Catalogue::note_source(const std::string& source, const Layout::Module& module) {
  if (module.own && !source.empty())
    programs_by_source_.try_emplace(source.substr(0, source.rfind(':')), module.path);
}

const Code& Catalogue::code_at(const Layout& layout, VirtualAddress address) {
  static const Code kGenerated{{.region = "anonymous"}, false, false, false, "generated code"};
  const Layout::Module* module = layout.module_at(address);
  if (module == nullptr) return kGenerated;
  const std::uint64_t linked = address.value - module->bias;
  const auto [entry, is_new] = code_.try_emplace({module->object, linked});
  Code& code = entry->second;
  if (!is_new) return code;

  auto [function, source] = module->object->place_at(linked);
  code = {{last_name(module->path), module->object->section_at(linked), function, source},
          module->own};
  code.own =
      module->own && (!is_described(*module) || (!source.empty() && !source.starts_with("/usr/")));
  const std::string_view bare = std::string_view{function}.substr(0, function.find_first_of("(."));
  code.allocates =
      bare.ends_with("alloc") || bare.ends_with("strdup") || bare.starts_with("operator new");
  const std::string place =
      source.empty() ? fmt::format("{}+{:#x}", code.region, linked) : last_name(source);
  code.where = function.empty() ? place : fmt::format("{} ({})", function, place);
  note_source(source, *module);
  return code;
}

const Code& Catalogue::own_code_at(const Layout& layout, VirtualAddress address,
                                   std::span<const Frame> frames) {
  const Code& innermost = code_at(layout, address);
  // The outermost calls only lead to main.
  for (const Code* code = &innermost;; frames = frames.first(frames.size() - 1)) {
    if (code->own) return *code;
    if (frames.size() <= 1) return innermost;
    code = &code_at(layout, frames.back().call);
  }
}

bool Catalogue::is_in(const Layout& layout, VirtualAddress address, const std::string& function) {
  const Layout::Module* module = layout.module_at(address);
  if (module == nullptr) return false;
  const std::uint64_t linked = address.value - module->bias;
  const auto holds = [&](symbols::Span span) { return span.holds(linked); };
  return std::ranges::any_of(module->object->symbols().find(function), holds) ||
         (module->own && std::ranges::count(module->object->debug_info().places_at(linked),
                                            function, &symbols::SourcePlace::function) != 0);
}

const Thing& Catalogue::thing(const std::string& name, std::string_view kind,
                              const std::string& source) {
  return things_.try_emplace(name, Thing{name, std::string{kind}, source, things_.size()})
      .first->second;
}

const Thing& Catalogue::thing(const symbols::Variable& variable, std::string_view kind,
                              const Layout::Module& module) {
  note_source(variable.source, module);
  const std::string name =
      variable.function.empty() ? variable.name : variable.name + " in " + variable.function;
  // Two files may each have their own variable of one name.
  const Thing& first = thing(name, kind, variable.source);
  if (!variable.function.empty() || first.source == variable.source) return first;
  return thing(fmt::format("{} ({})", name, last_name(variable.source)), kind, variable.source);
}

Holder Catalogue::in_file(const Layout::Module& module, VirtualAddress address) {
  symbols::Object& object = *module.object;
  const std::uint64_t linked = address.value - module.bias;
  Holder holder{Range::of(module.extent.start, module.extent.size)};
  const auto named = [&](const auto& make) {
    const Thing*& known = data_[{&object, holder.range.start.value - module.bias}];
    holder.thing = known != nullptr ? known : known = &make();
    return holder;
  };

  if (module.own) holder = among(object.debug_info().globals(), module.bias, holder.range, address);
  if (holder.variable != nullptr)
    return named([&]() -> const Thing& { return thing(*holder.variable, "global", module); });
  const std::string section = object.section_at(linked);
  holder.range =
      holder.range & (section.empty() ? Range::of(address, 1)
                                      : range_of(object.section(section).value(), module.bias));
  holder.range = holder.range & range_of(object.symbols().alike_around(linked), module.bias);
  if (!holder.range.contains(address)) holder.range = Range::of(address, 1);
  return named([&]() -> const Thing& {
    const bool data = section == ".data" || section == ".bss" || section == ".rodata";
    const std::string_view kind = module.own && data && !is_described(module) ? "global" : "other";
    const symbols::Names::Entry* entry = object.symbols().at(linked);
    if (entry != nullptr) return thing(symbols::demangle(entry->name), kind);
    return thing(
        fmt::format("({}{}{})", last_name(module.path), section.empty() ? "" : " ", section), kind);
  });
}

Holder Catalogue::in_thread_locals(const Layout& layout, Range block, VirtualAddress address) {
  const Layout::Module& program = layout.modules.front();
  Holder holder =
      among(program.object->debug_info().thread_locals(), block.start.value, block, address);
  holder.thing = holder.variable != nullptr
                     ? &thing(*holder.variable, "global", program)
                     : &thing("(thread-local data)", is_described(program) ? "other" : "global");
  return holder;
}

const Catalogue::Frames& Catalogue::frames_at(const Layout& layout, VirtualAddress instruction) {
  const Layout::Module* module = layout.module_at(instruction);
  const Key key = module != nullptr ? Key{module->object, instruction.value - module->bias} : Key{};
  const auto [entry, is_new] = frames_.try_emplace(key);
  Frames& frames = entry->second;
  if (!is_new) return frames;

  const symbols::Names::Entry* symbol =
      module != nullptr ? module->object->symbols().at(key.second) : nullptr;
  const std::string function = symbol != nullptr && module->own
                                   ? symbols::demangle(symbol->name)
                                   : code_at(layout, instruction).region;
  frames.rest = &thing(fmt::format("(frame of {})", function), "other");
  frames.return_address = &thing(fmt::format("(return address of {})", function), "other");
  if (module == nullptr || !module->own) return frames;
  for (symbols::DebugInfo::Slot& slot : module->object->debug_info().slots_at(key.second)) {
    const Thing& named =
        thing(slot.variable, kind_of(slot.variable, code_at(layout, instruction)), *module);
    frames.slots.push_back({std::move(slot), &named});
  }
  return frames;
}

Holder Catalogue::in_frame(const Layout& layout, VirtualAddress instruction, Range frame,
                           VirtualAddress address) {
  const Frames& frames = frames_at(layout, instruction);
  const VirtualAddress return_address = frame.end - sizeof(std::uint64_t);
  if (address >= return_address) return {{return_address, frame.end}, frames.return_address};
  Holder rest{{std::min(frame.start, address), return_address}, frames.rest};
  for (const auto& [slot, named] : frames.slots) {
    const Range range = Range::of((slot.from_stack_pointer ? frame.start : frame.end) + slot.offset,
                                  slot.variable.size);
    if (range.contains(address)) return {range, named, &slot.variable};
    if (range.end <= address) rest.range.start = std::max(rest.range.start, range.end);
    if (range.start > address) rest.range.end = std::min(rest.range.end, range.start);
  }
  return rest;
}

const Thing& Catalogue::in_register(const Layout& layout, VirtualAddress instruction,
                                    const inject::Place& place) {
  const Layout::Module* module = layout.module_at(instruction);
  const std::optional<unsigned> number = dwarf_number(place);
  if (module != nullptr && module->own && number) {
    if (const auto variable =
            module->object->debug_info().in_register(instruction.value - module->bias, *number)) {
      return thing(*variable, kind_of(*variable, code_at(layout, instruction)), *module);
    }
  }
  const Code& code = code_at(layout, instruction);
  return thing(fmt::format("(registers of {})",
                           code.in_own_file && !code.symbol.empty() ? code.symbol : code.region),
               "other");
}

const Thing* Catalogue::allocation(const Layout& layout, std::span<const Frame> frames) {
  // A buffer of printf is many calls deep in the library, and the block of `new` or strdup just
  // one.
  constexpr unsigned kDeepInALibrary = 3;
  unsigned foreign = 0;
  for (; frames.size() > 1; frames = frames.first(frames.size() - 1)) {
    const Code& code = code_at(layout, frames.back().call);
    foreign += !code.own && (!code.in_own_file || code.source.empty()) ? 1 : 0;
    if (!code.own || code.allocates) continue;
    if (foreign >= kDeepInALibrary)
      return &thing(fmt::format("(library's heap for {})", code.where), "other", code.source);
    return &thing("heap of " + code.where, "heap", code.source);
  }
  return nullptr;
}

}  // namespace twinvm::experiment
