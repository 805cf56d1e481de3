#include "tools/experiment/model.h"

#include <algorithm>
#include <map>

#include "backends/cpu/registers.h"
#include "base/error.h"
#include "base/units.h"
#include "tools/experiment/faults.h"
#include "tools/inject/control_registers.h"

namespace twinvm::experiment {
namespace {

constexpr unsigned kInstructionPointer = cpu::kGeneralRegisters;
constexpr unsigned kFlagsRegister = kInstructionPointer + 1;

/// The registers of a class, or none if `name` is no class.
std::vector<inject::Place> registers_of(std::string_view name, std::uint64_t components) {
  std::vector<inject::Place> places;
  const auto wants = [&](std::string_view kind) { return name == kind || name == "reg"; };
  for (unsigned index = 0; wants("general") && index < cpu::kGeneralRegisters; ++index) {
    places.emplace_back(inject::Register{index});
  }
  if (wants("ip")) places.emplace_back(inject::Register{kInstructionPointer});
  if (wants("flags")) places.emplace_back(inject::Register{kFlagsRegister});
  if (wants("vector"))
    std::ranges::copy(inject::vector_registers(components), std::back_inserter(places));
  for (unsigned index = 0; name == "control" && index < inject::kControlRegisters.size(); ++index) {
    places.emplace_back(inject::ControlRegister{index});
  }
  return places;
}

/// "burst:4" gives "burst:" and "4".
std::pair<std::string_view, std::string_view> split_at_colon(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {text, {}};
  return {text.substr(0, colon + 1), trim(text.substr(colon + 1))};
}

}  // namespace

Stratum parse_target(std::string_view text, std::uint64_t components) {
  using enum Stratum::Kind;
  if (auto places = registers_of(text, components); !places.empty())
    return {registers, {}, std::move(places)};
  const std::map<std::string_view, trace::ResultClass> classes{
      {"result:integer", trace::ResultClass::integer},
      {"result:float", trace::ResultClass::floating},
      {"result:vector", trace::ResultClass::vector},
      {"result:load", trace::ResultClass::load},
      {"result:store", trace::ResultClass::store}};
  if (classes.contains(text)) return {.kind = result, .result_class = classes.at(text)};
  const std::map<std::string_view, Stratum::Kind> kinds{{"mem", memory},
                                                        {"region:", region},
                                                        {"section:", section},
                                                        {"symbol:", symbol},
                                                        {"monitor", monitor},
                                                        {"read-error", read_error},
                                                        {"read-corrupt", read_corrupt},
                                                        {"packet-drop", packet_drop}};
  const auto [kind, name] = split_at_colon(text);
  if (!kinds.contains(kind) || (kind.ends_with(':') && name.empty())) {
    fail("'{}' is not a target; the targets are {}", text, kTargets);
  }
  return {kinds.at(kind), std::string{name}};
}

Pattern parse_pattern(std::string_view text) {
  using enum Pattern::Kind;
  constexpr unsigned kMostBits = 64;
  if (text == "single") return {};
  if (text == "lasting") return {lasting};
  if (text == "null") return {.count = 0};
  if (text == "stuck-0" || text == "stuck-1") return {stuck, 1, text == "stuck-1"};
  const auto [kind, number] = split_at_colon(text);
  if (kind != "multi:" && kind != "burst:") {
    fail("'{}' is not a fault; the faults are {}", text, kFaults);
  }
  const std::uint64_t count = parse_number(number);
  if (count < 1 || count > kMostBits) fail("'{}': a fault has 1 to {} bits", text, kMostBits);
  return {kind == "burst:" ? burst : scattered, static_cast<unsigned>(count)};
}

Window parse_window(std::string_view text) {
  constexpr std::string_view kTo = "..";
  Window window;
  if (text.empty()) return window;
  const std::size_t dots = text.find(kTo);
  if (dots == std::string_view::npos) fail("'{}' is not a window such as 10ms..1s", text);
  if (const auto from = trim(text.substr(0, dots)); !from.empty())
    window.from = parse_duration(from);
  if (const auto to = trim(text.substr(dots + kTo.size())); !to.empty())
    window.to = parse_duration(to);
  if (window.to <= window.from) fail("the window '{}' ends before it begins", text);
  return window;
}

std::optional<Role> parse_replica(std::string_view text) {
  for (const Role role : {Role::leader, Role::follower}) {
    if (text == name_of(role)) return role;
  }
  if (text != "either") fail("'{}' is not a replica; try leader, follower or either", text);
  return std::nullopt;
}

void check(const Model& model) {
  if (model.targets.empty()) fail("a campaign needs a target");
  const Pattern pattern = parse_pattern(model.fault);
  for (const std::string& target : model.targets) {
    if (std::ranges::count(model.targets, target) > 1)
      fail("the target '{}' is given twice", target);
    if (!parse_target(target).is_device()) continue;
    if (pattern.kind == Pattern::Kind::stuck)
      fail("the target '{}' has no bit to be stuck", target);
    if (!model.function.empty()) fail("the target '{}' cannot be limited to a function", target);
  }
  parse_window(model.window);
  parse_replica(model.replica);
  if (!model.scope.empty() && model.scope != "program" && model.scope != "process" &&
      model.scope != "machine") {
    fail("'{}' is not a scope; try program, process or machine", model.scope);
  }
}

void check_as_a_whole(const Model& model) {
  const Pattern pattern = parse_pattern(model.fault);
  if (model.exhaustive && !model.is_traced())
    fail("--exhaustive needs a program, and --scope program or process");
  if (model.exhaustive && model.fault != "single")
    fail("--exhaustive covers single flips, and not --fault {}", model.fault);
  for (const std::string& target : model.targets) {
    const Stratum stratum = parse_target(target);
    const bool result = stratum.kind == Stratum::Kind::result;
    if (result && !model.is_traced())
      fail("the target '{}' needs a program, and --scope program or process", target);
    if (result && pattern.kind == Pattern::Kind::stuck)
      fail("the target '{}' has no bit to be stuck; try --fault lasting", target);
    if (!result && pattern.kind == Pattern::Kind::lasting) {
      fail("--fault lasting is for a target such as result:float; for '{}', try stuck-0 or stuck-1",
           target);
    }
    const bool monitor = stratum.kind == Stratum::Kind::monitor;
    if (model.exhaustive && (stratum.is_device() || monitor || target == "control"))
      fail("--exhaustive cannot cover the target '{}'", target);
    const bool plain = model.targets.size() == 1 &&
                       (model.fault == "single" || model.fault == "null") && model.window.empty() &&
                       model.function.empty() && model.replica == "either";
    if (monitor && !plain)
      fail("the target 'monitor' takes single flips at any time, and no other target beside it");
  }
}

}  // namespace twinvm::experiment
