#include "tools/inject/fault.h"

#include <asm/processor-flags.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>

#include "backends/cpu/cpu_state.h"
#include "backends/cpu/registers.h"
#include "base/address.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "base/overloaded.h"
#include "base/units.h"
#include "tools/inject/control_registers.h"

namespace twinvm::inject {
namespace {

constexpr unsigned kFlags = cpu::kRegisters.size() - 1;
constexpr std::array<unsigned, 7> kFlagBits{X86_EFLAGS_CF_BIT, X86_EFLAGS_PF_BIT, X86_EFLAGS_AF_BIT,
                                            X86_EFLAGS_ZF_BIT, X86_EFLAGS_SF_BIT, X86_EFLAGS_DF_BIT,
                                            X86_EFLAGS_OF_BIT};

bool is_flags(const Place& place) {
  const auto* reg = std::get_if<Register>(&place);
  return reg != nullptr && reg->index == kFlags;
}

std::uint64_t bits_in(const Place& place) {
  return std::visit(Overloaded{[](const Register&) -> std::uint64_t { return 64; },
                               [](const ControlRegister&) -> std::uint64_t { return 64; },
                               [](const VectorRegister& reg) -> std::uint64_t { return reg.bits; },
                               [](const MaskRegister&) -> std::uint64_t { return 64; },
                               [](const Memory& memory) -> std::uint64_t {
                                 return memory.space == Memory::Space::page_table ? 64
                                                                                  : 8 * kPageSize;
                               }},
                    place);
}

unsigned draw_bit(const Place& place, Random& random) {
  if (const auto* memory = std::get_if<Memory>(&place)) {
    return random() % (memory->space == Memory::Space::page_table ? 64 : 8);
  }
  const std::vector<unsigned> bits = bits_of_register(place);
  return bits[random() % bits.size()];
}

Place parse_register(std::string_view text) {
  const std::string name = lowered(text);
  if (name == "flags" || name == "eflags") return Register{kFlags};
  for (unsigned index = 0; index < cpu::kRegisters.size(); ++index) {
    if (name == cpu::kRegisters[index].name) return Register{index};
  }
  for (unsigned index = 0; index < cpu::VectorState::kRegistersWithAvx512; ++index) {
    for (const unsigned bits : {128, 256, 512}) {
      if (name == name_of(VectorRegister{index, bits})) return VectorRegister{index, bits};
    }
    if (index < cpu::Avx512State::kMasks && name == name_of(MaskRegister{index}))
      return MaskRegister{index};
  }
  for (unsigned index = 0; index < kControlRegisters.size(); ++index) {
    if (name == kControlRegisters[index].name) return ControlRegister{index};
  }
  fail(
      "'{}' is not a register; try rax to r15, rip, rflags, xmm0 to xmm31, ymm0 to ymm31, "
      "zmm0 to zmm31, k0 to k7, cr0, cr2 to cr4, fs_base, gs_base or mxcsr",
      text);
}

Memory parse_address(std::string_view text, Memory::Space space) {
  constexpr std::string_view kLibrary = "lib:";
  Memory memory{.space = space, .in_library = lowered(text).starts_with(kLibrary)};
  if (memory.in_library) text.remove_prefix(kLibrary.size());
  const std::size_t plus = text.find('+');
  const std::string_view base = trim(text.substr(0, plus));
  if (base.empty()) fail("an address or a symbol is missing");
  if (std::isdigit(static_cast<unsigned char>(base[0])) != 0 ||
      space == Memory::Space::physical_address) {
    memory.offset = parse_number(base);
  } else {
    memory.symbol = base;
  }
  if (plus != std::string_view::npos) memory.offset += parse_number(text.substr(plus + 1));
  return memory;
}

Copy parse_copy(std::string_view text) {
  for (const Copy copy : {Copy::leader, Copy::follower, Copy::image, Copy::witness}) {
    if (lowered(text) == name_of(copy)) return copy;
  }
  fail("'{}' is not a replica; try leader, follower, witness or image", text);
}

constexpr std::array kTroubles{"corrected", "optional", "required", "fatal", "stall",
                               "hang",      "io",       "corrupt",  "dma"};

Trouble parse_trouble(std::string_view text) {
  const auto* found = std::ranges::find(kTroubles, lowered(text));
  if (found != kTroubles.end()) return static_cast<Trouble>(found - kTroubles.begin());
  fail("'{}' is not an error; the errors are {}", text, fmt::join(kTroubles, ", "));
}

unsigned parse_below(std::string_view key, std::string_view text, std::uint64_t limit) {
  const std::uint64_t value = parse_number(text);
  if (value >= limit) fail("{}={} is out of range; the most is {}", key, text, limit - 1);
  return value;
}

/// The KEY=VALUE parts of a spec, taken one by one.
class Parts {
 public:
  explicit Parts(std::string_view spec) {
    constexpr std::array kKeys{"reg",    "mem",     "phys",  "pte",     "bit",  "bits",
                               "at",     "replica", "cpu",   "process", "core", "error",
                               "device", "every",   "times", "step"};
    for (std::size_t start = 0; start <= spec.size();) {
      const std::string_view part = spec.substr(start, spec.find(',', start) - start);
      start += part.size() + 1;
      const std::size_t equals = part.find('=');
      if (equals == std::string_view::npos) fail("'{}' is not KEY=VALUE", part);
      const std::string key = lowered(trim(part.substr(0, equals)));
      if (std::ranges::count(kKeys, key) == 0) {
        fail("'{}' is not a key; the keys are {}", key, fmt::join(kKeys, ", "));
      }
      if (!values_.emplace(key, trim(part.substr(equals + 1))).second) {
        fail("{} is given twice", key);
      }
    }
  }

  std::optional<std::string_view> operator[](std::string_view key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? std::nullopt : std::optional{found->second};
  }

  void refuse(std::initializer_list<std::string_view> keys, std::string_view with) const {
    for (const std::string_view key : keys) {
      if (values_.contains(key)) fail("{} does not go with {}", key, with);
    }
  }

 private:
  std::map<std::string, std::string_view, std::less<>> values_;
};

Place parse_place(const Parts& parts) {
  using enum Memory::Space;
  std::vector<Place> places;
  if (const auto text = parts["reg"]) places.push_back(parse_register(*text));
  if (const auto text = parts["mem"]) places.emplace_back(parse_address(*text, virtual_address));
  if (const auto text = parts["phys"]) places.emplace_back(parse_address(*text, physical_address));
  if (const auto text = parts["pte"]) places.emplace_back(parse_address(*text, page_table));
  if (places.size() != 1) fail("give exactly one of reg, mem, phys and pte");
  return places[0];
}

void parse_timing(const Parts& parts, Fault& fault) {
  constexpr Duration kShortestPeriod = 10us;
  if (const auto text = parts["at"]) {
    fault.at_recovery = lowered(*text) == "recovery";
    if (!fault.at_recovery) fault.at = parse_duration(*text);
  }
  if (const auto text = parts["every"]) {
    fault.every = parse_duration(*text);
    if (fault.every < kShortestPeriod) fail("every={} is too often; the least is 10us", *text);
    fault.times = UINT64_MAX;
  }
  if (const auto text = parts["times"]) fault.times = parse_below("times", *text, UINT32_MAX);
  if (fault.times == 0) fail("times=0 does nothing");
  if (const auto text = parts["step"]) fault.step = parse_number(*text);
  if (parts["step"] && !parts["mem"] && !parts["phys"]) fail("step takes mem or phys");
}

void parse_victim(const Parts& parts, Fault& fault) {
  constexpr unsigned kMostCpus = 256, kMostCores = 1024;
  if (const auto text = parts["replica"]) fault.copy = parse_copy(*text);
  if (const auto text = parts["cpu"]) fault.cpu = parse_below("cpu", *text, kMostCpus);
  if (const auto text = parts["process"]) fault.process = *text;
  if (const auto text = parts["core"]) {
    parts.refuse({"replica"}, "core");
    fault.core = parse_below("core", *text, kMostCores);
  }
}

void parse_error(const Parts& parts, Fault& fault) {
  const Trouble trouble = fault.trouble.emplace(parse_trouble(parts["error"].value()));
  const std::string with = fmt::format("error={}", name_of(trouble));
  parts.refuse({"reg", "pte", "bit", "bits"}, with);
  if (fault.copy == Copy::image) fail("replica=image does not go with {}", with);
  if (is_memory_error(trouble)) {
    if (!parts["mem"] && !parts["phys"]) fail("{} takes mem or phys", with);
    fault.place = parse_place(parts);
  } else {
    parts.refuse({"mem", "phys", "cpu", "process"}, with);
  }
  if (!is_of_device(trouble)) return parts.refuse({"device"}, with);
  parts.refuse({"replica", "core"}, with);
  if (!parts["device"]) fail("{} takes a device, such as device=disk0", with);
  fault.device = lowered(parts["device"].value());
}

void parse_flip(const Parts& parts, Fault& fault, Random& random) {
  if (parts["device"]) fail("a device takes an error: hang, io, corrupt or dma");
  if (fault.core && !parts["reg"] && !parts["mem"] && !parts["phys"] && !parts["pte"]) {
    parts.refuse({"bit", "bits"}, "a core alone");
    fault.any_register = true;
    return;
  }
  fault.place = parse_place(parts);
  const std::uint64_t bits = bits_in(fault.place);
  fault.bit =
      parts["bit"] ? parse_below("bit", *parts["bit"], bits) : draw_bit(fault.place, random);
  if (const auto text = parts["bits"])
    fault.width = parse_below("bits", *text, bits - fault.bit + 1);

  if (fault.width == 0) fail("bits=0 flips nothing");
  if (fault.copy == Copy::image && !std::holds_alternative<Memory>(fault.place)) {
    fail("replica=image takes mem, phys or pte");
  }
  if (std::holds_alternative<Memory>(fault.place)) return;
  const std::vector<unsigned> present = bits_of_register(fault.place);
  for (unsigned bit = fault.bit; bit < fault.bit + fault.width; ++bit) {
    if (std::ranges::count(present, bit) != 0) continue;
    fail("bit {} of {} is not {}; those are {}", bit, name_of(fault.place),
         is_flags(fault.place) ? "a status flag" : "one that can be hit", fmt::join(present, ", "));
  }
}

Fault parse_parts(const Parts& parts, Random& random) {
  Fault fault;
  parse_timing(parts, fault);
  parse_victim(parts, fault);
  parts["error"] ? parse_error(parts, fault) : parse_flip(parts, fault, random);
  return fault;
}

}  // namespace

std::vector<unsigned> bits_of_register(const Place& place) {
  if (is_flags(place)) return {kFlagBits.begin(), kFlagBits.end()};
  const auto* control = std::get_if<ControlRegister>(&place);
  std::vector<unsigned> bits;
  for (unsigned bit = 0; bit < bits_in(place); ++bit) {
    if (control == nullptr || (kControlRegisters[control->index].bits >> bit & 1) != 0) {
      bits.push_back(bit);
    }
  }
  return bits;
}

Fault parse_fault(std::string_view spec, Random& random) {
  try {
    return parse_parts(Parts{spec}, random);
  } catch (const Error& error) {
    fail("fault '{}': {}", spec, error.what());
  }
}

bool can_corrupt(std::string_view spec) {
  try {
    Random any;  // NOLINT(cert-msc32-c,cert-msc51-cpp): no bit matters here.
    const std::optional<Trouble> trouble = parse_fault(spec, any).trouble;
    return !trouble || trouble == Trouble::corrupt;
  } catch (const Error&) {
    return true;
  }
}

void draw_register(Fault& fault, Random& random) {
  fault.place = Register{static_cast<unsigned>(random() % cpu::kGeneralRegisters)};
  fault.bit = draw_bit(fault.place, random);
}

Fault draw_fault(Random& random, std::uint64_t components) {
  const std::vector<Place> vectors = vector_registers(components);
  Fault fault;
  if (random() % 2 == 0) {
    fault.place = Memory{.space = Memory::Space::touched, .offset = random()};
  } else if (const unsigned pick = random() % (kFlags + 1 + vectors.size()); pick <= kFlags) {
    fault.place = Register{pick};
  } else {
    fault.place = vectors[pick - kFlags - 1];
  }
  fault.bit = draw_bit(fault.place, random);
  return fault;
}

std::string name_of(const Place& place) {
  return std::visit(
      Overloaded{
          [](const Register& reg) { return std::string{cpu::kRegisters[reg.index].name}; },
          [](const ControlRegister& reg) { return std::string{kControlRegisters[reg.index].name}; },
          [](const VectorRegister& reg) {
            return fmt::format("{}mm{}",
                               reg.bits == 128   ? 'x'
                               : reg.bits == 256 ? 'y'
                                                 : 'z',
                               reg.index);
          },
          [](const MaskRegister& reg) { return fmt::format("k{}", reg.index); },
          [](const Memory& memory) -> std::string {
            if (memory.space == Memory::Space::touched) return "memory";
            const std::string address = memory.symbol.empty()
                                            ? fmt::format("{:#x}", memory.offset)
                                            : fmt::format("{}+{}", memory.symbol, memory.offset);
            return memory.space == Memory::Space::page_table ? "pte of " + address : address;
          }},
      place);
}

std::string_view name_of(Copy copy) {
  constexpr std::array kNames{"leader", "follower", "image", "witness"};
  return kNames.at(static_cast<std::size_t>(copy));
}

std::string_view name_of(Trouble trouble) {
  return kTroubles.at(static_cast<std::size_t>(trouble));
}

}  // namespace twinvm::inject
