#include "platforms/pc/loader/clock_stubs.h"

#include <algorithm>
#include <cassert>

#include "backends/x86/unstable.h"

namespace twinvm::pc {
namespace {

using x86::Gpr;
using x86::kJumpSize;
using x86::kTrapOutSize;

constexpr std::string_view kOrderedTrap = "\xe6\xe0\x90\x90\x90";
constexpr std::string_view kFencedTrap = "\x0f\xae\xe8\xe6\xe0";

/// These gather entropy from the time between readings, which a stub would not give them.
bool measures_jitter(std::string_view function) {
  return function.starts_with("jent_") || function.starts_with("try_to_generate_entropy");
}

/// The places that control may reach from afar, or at which Linux expects a certain instruction.
class Entrances {
 public:
  explicit Entrances(const LinuxText& text) {
    for (const ElfFile::Section& section : text.elf().sections()) {
      if (section.executable) add_apparent_jumps(section);
      const std::string_view name = section.name;
      if (name == "__ex_table" || name == ".smp_locks" || name.starts_with("runtime_"))
        add_words(section);
    }
    const SymbolTable& symbols = text.kernel().symbols;
    const auto start = symbols.find("__start___jump_table"),
               end = symbols.find("__stop___jump_table");
    if (start && end && *end - *start <= text.at(*start).size()) {
      add_words({.address = *start, .bytes = text.at(*start).first(*end - *start)});
    }
    std::ranges::sort(places_);
  }

  bool any_in(CodeRange range) const {
    const auto first = std::ranges::lower_bound(places_, range.start);
    return first != places_.end() && *first < range.end;
  }

 private:
  void add_apparent_jumps(const ElfFile::Section& section) {
    const ByteView code = section.bytes;
    for (std::size_t at = 1; fits(at, kJumpSize, code.size()); ++at) {
      if (code[at] != 0xe9 && (code[at - 1] != 0x0f || (code[at] & 0xf0) != 0x80)) continue;
      places_.push_back(section.address + at + kJumpSize + load<std::int32_t>(code, at + 1));
    }
  }

  /// Every word is taken for an offset, so the size of an entry does not matter.
  void add_words(const ElfFile::Section& table) {
    std::ranges::copy(targets_in(table, sizeof(std::int32_t), 0), std::back_inserter(places_));
  }

  std::vector<VirtualAddress> places_;
};

bool jumps_through_table(const x86::Instruction& instruction) {
  constexpr std::uint8_t kReturn = 0xc3;
  return instruction.flow == x86::Flow::computed && instruction.encoding[0] != kReturn;
}

/// Leaves a reading in EDX and EAX. It changes flags, as Linux's inline assembly may.
void emit_reading(x86::Emitter& out, VirtualAddress cells) {
  [[maybe_unused]] const VirtualAddress start = out.here();
  out.mov(Gpr::rax, cells + offsetof(ClockCells, next));
  out.cmp(Gpr::rax, cells + offsetof(ClockCells, limit));
  const auto leased = out.jc();
  out.out_al(x86::kFirstTrapPort);
  assert(out.here() - start == kClockStubToTrap);
  const auto done = out.jmp();
  out.bind(leased);
  out.inc(cells + offsetof(ClockCells, next));
  out.lea(Gpr::rdx, Gpr::rax, std::int8_t{0});
  out.shr(Gpr::rdx, 32);
  out.zero_extend(Gpr::rax);
  out.bind(done);
}

class Planter {
 public:
  Planter(LinuxText& text, VirtualAddress cells)
      : text_(text),
        cells_(cells),
        entrances_(text),
        alternatives_(read_alternatives(text.elf())) {}

  void plant(VirtualAddress trap) {
    const auto function = text_.function_at(trap);
    const auto stub = text_.next_stub();
    if (!function || !stub || measures_jitter(function->name)) return;
    const bool ordered = text_of(text_.at(trap)).starts_with(kOrderedTrap);
    const auto moved =
        ordered ? std::vector<x86::Instruction>{} : movable_after(trap, function->range);
    if (!moved) return;

    x86::Emitter out{*stub};
    emit_reading(out, cells_);
    for (const x86::Instruction& instruction : *moved) {
      text_.kernel().relocations.follow(instruction.address, instruction.size, out.here());
      out.relocate(instruction);
    }
    out.jmp(ordered ? trap + kJumpSize : moved->back().end());
    assert(out.in_reach());
    text_.add_stub(out);
    if (!ordered) std::ranges::fill(text_.at(trap).first(moved->back().end() - trap), 0xcc);
    jump(trap, *stub);
    for (const Alternative& each : alternatives_) {
      if (each.site.start == trap && text_of(text_.at(each.replacement)).starts_with(kFencedTrap)) {
        jump(each.replacement, *stub);  // Linux adjusts it when it copies it.
      }
    }
  }

 private:
  /// The instructions that a jump in the trap's place would cover, if they can run elsewhere.
  std::optional<std::vector<x86::Instruction>> movable_after(VirtualAddress trap,
                                                             CodeRange function) {
    const std::vector<x86::Instruction> all = text_.instructions(function);
    const auto first = std::ranges::find(all, trap + kTrapOutSize, &x86::Instruction::address);
    const auto last = std::find_if(
        first, all.end(), [&](const auto& each) { return each.end() >= trap + kJumpSize; });
    if (last == all.end() || all.back().end() != function.end) return std::nullopt;

    const CodeRange covered{first->address, last->end()};
    const auto enters = [&](const x86::Instruction& each) {
      return covered.contains(each.target) || jumps_through_table(each);
    };
    const auto is_patched = [&](const Alternative& each) {
      return each.site.start < covered.end && trap < each.site.end;
    };
    const auto is_plain = [](const x86::Instruction& each) {
      return each.relocatable && each.flow == x86::Flow::next && !each.no_operation;
    };
    const bool safe = std::all_of(first, last + 1, is_plain) && std::ranges::none_of(all, enters) &&
                      std::ranges::none_of(alternatives_, is_patched) &&
                      !entrances_.any_in(covered);
    return safe ? std::optional{std::vector(first, last + 1)} : std::nullopt;
  }

  void jump(VirtualAddress from, VirtualAddress to) {
    x86::Emitter out{from};
    out.jmp(to);
    copy_bytes(out.code(), text_.at(from));
  }

  LinuxText& text_;
  VirtualAddress cells_;
  Entrances entrances_;
  std::vector<Alternative> alternatives_;
};

}  // namespace

void plant_clock_stubs(LinuxText& text, std::span<const VirtualAddress> traps) {
  // The far end of the first task's stack is always mapped, and only an overflow would reach it.
  constexpr std::size_t kPastEndMark = 64;
  Landmarks& landmarks = text.kernel().landmarks;
  const auto stack = text.kernel().symbols.find("init_stack");
  const auto first_stub = text.next_stub();
  if (!stack || !first_stub || !landmarks.lasting_code || text.at(*stack).size() < kPageSize)
    return;

  Planter planter{text, landmarks.clock_cells.emplace(*stack + kPastEndMark)};
  for (const VirtualAddress trap : traps) {
    if (landmarks.lasting_code->contains(trap) && !landmarks.entry_code.contains(trap))
      planter.plant(trap);
  }
  landmarks.clock_stubs = {*first_stub, text.next_stub().value_or(landmarks.lasting_code->end)};
}

}  // namespace twinvm::pc
