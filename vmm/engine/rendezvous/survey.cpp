#include "engine/rendezvous/survey.h"

#include <algorithm>
#include <deque>
#include <map>

#include "backends/cpu/registers.h"
#include "engine/rendezvous/probe.h"

namespace twinvm {
namespace {

using x86::Flow;

bool has_target(Flow flow) {
  return flow == Flow::branch || flow == Flow::jump || flow == Flow::call;
}

/// What follows a call may be a table, if the callee never returns.
bool falls_through(Flow flow) { return flow == Flow::next || flow == Flow::branch; }

/// Where the bytes at `offset` would go, relative to `code`, if they were a direct jump.
std::optional<std::int64_t> apparent_target(ByteView code, std::size_t offset) {
  const ByteView at = code.subspan(offset);
  const auto end = [&](std::size_t size) { return static_cast<std::int64_t>(offset + size); };
  const bool short_form = (at[0] & 0xf0) == 0x70 || at[0] == 0xeb || (at[0] & 0xfc) == 0xe0;
  if (at.size() >= 2 && short_form) return end(2) + load<std::int8_t>(at, 1);
  if (at.size() >= 5 && (at[0] & 0xfe) == 0xe8) return end(5) + load<std::int32_t>(at, 1);
  if (at.size() >= 6 && at[0] == 0x0f && (at[1] & 0xf0) == 0x80) {
    return end(6) + load<std::int32_t>(at, 2);
  }
  return std::nullopt;
}

}  // namespace

bool overlap(const Site& a, const Site& b) {
  return a.address < b.address + b.code.size() && b.address < a.address + a.code.size();
}

Survey::Survey(x86::Decoder& decoder, const VirtualMemory& memory, const ProbeWindow& window,
               std::set<VirtualAddress> entries)
    : decoder_(decoder), memory_(memory), window_(window), entries_(std::move(entries)) {}

std::optional<x86::Instruction> Survey::decode(VirtualAddress address) {
  const auto region = memory_.region_of(address);
  if (!region || !region->executable) return std::nullopt;
  return decoder_.decode(memory_.read(address, x86::kLongestInstruction), address);
}

std::vector<x86::Instruction> Survey::walk(VirtualAddress from, std::size_t reach) {
  std::vector<x86::Instruction> found;
  std::set<VirtualAddress> seen;
  for (std::deque queue{from}; !queue.empty() && found.size() < reach; queue.pop_front()) {
    if (!seen.insert(queue.front()).second) continue;
    const auto instruction = decode(queue.front());
    if (!instruction) continue;
    found.push_back(*instruction);
    if (falls_through(instruction->flow)) queue.push_back(instruction->end());
    if (has_target(instruction->flow)) {
      queue.push_back(instruction->target);
      entries_.insert(instruction->target);
    }
  }
  return found;
}

std::vector<Candidate> Survey::explore(VirtualAddress from, std::size_t reach, Grade worst,
                                       Preference preference) {
  std::vector<Candidate> all;
  for (const x86::Instruction& instruction : walk(from, reach)) {
    // Planted on a REP in progress, a trap would take its middle for its start.
    if (instruction.repeat_width != 0) continue;
    if (instruction.size < x86::kJumpSize && worst < Grade::several) continue;
    auto candidate = consider(instruction.address);
    if (candidate && candidate->grade <= worst) all.push_back(std::move(*candidate));
  }
  if (preference == Preference::better) std::ranges::stable_sort(all, {}, &Candidate::grade);
  std::vector<Candidate> chosen;
  for (Candidate& candidate : all) {
    const auto clashes = [&](const Candidate& other) {
      return overlap(candidate.site, other.site);
    };
    if (std::ranges::none_of(chosen, clashes)) chosen.push_back(std::move(candidate));
  }
  return chosen;
}

std::optional<Candidate> Survey::consider(VirtualAddress address) {
  const auto physical = memory_.translate(address);
  if (!physical || window_.bars(address)) return std::nullopt;

  Grade grade = Grade::plain;
  const auto no_better_than = [&](Grade limit) { grade = std::max(grade, limit); };
  std::size_t size = 0;
  bool starts_with_access = false;
  while (size < x86::kJumpSize) {
    const auto instruction = decode(address + size);
    if (!instruction || !instruction->relocatable) return std::nullopt;
    if (size != 0) no_better_than(Grade::several);
    if (size == 0) starts_with_access = instruction->touches_memory;
    size += instruction->size;

    // A kernel handles a fault without an exit, and would then see the probe's address.
    if (instruction->touches_memory) {
      no_better_than(window_.borrowed_entry ? Grade::doubtful : Grade::single);
    }
    // It also reads and patches its own long no-ops and jumps.
    if (window_.borrowed_entry && (instruction->no_operation || instruction->flow == Flow::jump)) {
      no_better_than(Grade::doubtful);
    }
    if (size < x86::kJumpSize && !falls_through(instruction->flow)) {
      no_better_than(Grade::doubtful);  // The jump must also cover bytes that belong to others.
      size = x86::kJumpSize;
    }
  }
  if (!fits(address.page_offset(), size, kPageSize)) return std::nullopt;

  Site site{address, *physical, memory_.read(address, size), window_};
  const auto inside = entries_.upper_bound(address);
  if (inside != entries_.end() && *inside < address + x86::kJumpSize) return std::nullopt;
  if (grade == Grade::several && seems_entered(site)) grade = Grade::doubtful;
  return in_reach(site) ? std::optional{Candidate{std::move(site), grade, starts_with_access}}
                        : std::nullopt;
}

bool Survey::seems_entered(const Site& site) const {
  VirtualAddress start = site.address.page_start();
  if (memory_.translate(start - kPageSize)) start = start - kPageSize;
  const Bytes code = memory_.read(start, 3 * kPageSize);
  for (std::size_t offset = 0; offset < code.size(); ++offset) {
    const auto target = apparent_target(code, offset);
    if (target && (start + *target) - (site.address + 1) < x86::kJumpSize - 1) return true;
  }
  return false;
}

bool Survey::in_reach(const Site& site) {
  // The probe is somewhere in the window, so try both ends.
  return std::ranges::all_of(std::array{window_.base, window_.base + kHugePageSize},
                             [&](VirtualAddress origin) {
                               x86::Emitter out{origin, window_.width};
                               out.jmp(site.address);
                               emit_displaced(out, decoder_, site);
                               return out.in_reach();
                             });
}

namespace {

/// Follows the instructions by which an address gets into a register. Arithmetic on one is left
/// out, as that seldom takes it far.
void follow_move(const x86::Instruction& instruction, cpu::Registers& regs,
                 const VirtualMemory& memory) {
  constexpr std::uint8_t kStore = 0x89, kLoad = 0x8b, kLea = 0x8d, kConstant = 0xc7;
  const ByteView bytes = instruction.bytes();
  const std::uint8_t rex = x86::is_rex(bytes[0]) ? bytes[0] : 0;
  const ByteView plain = bytes.subspan(rex != 0 ? 1 : 0);
  const bool to_operand = plain[0] == kStore || plain[0] == kConstant;
  if (!to_operand && plain[0] != kLoad && plain[0] != kLea) return;
  const auto operand = x86::decode_operand(rex, plain.subspan(1));
  if (!operand || (to_operand && operand->in_memory)) return;

  const auto value_of = [&](unsigned number) -> std::uint64_t& {
    return regs.*cpu::kRegisters[number].field;
  };
  const std::uint64_t width = (rex & x86::kRexW) != 0 ? UINT64_MAX : UINT32_MAX;
  if (to_operand) {
    value_of(operand->base.value()) =
        width & (plain[0] == kStore ? value_of(operand->reg) : load<std::int32_t>(plain, 2));
    return;
  }
  std::uint64_t value = operand->address(regs, instruction.end()).value;
  if (plain[0] == kLoad && operand->in_memory) {
    const Bytes word = memory.read(VirtualAddress{value}, sizeof value);
    value = word.size() == sizeof value ? load<std::uint64_t>(word) : 0;
  }
  value_of(operand->reg) = value & width;
}

/// Or the headers just before it, where a sum over a whole program begins.
bool is_code(VirtualAddress address, VirtualAddress reader, const VirtualMemory& memory) {
  constexpr std::size_t kMostHeaderPages = 16;
  if (address.page_start() == reader.page_start()) return true;
  for (std::size_t page = 0; page <= kMostHeaderPages; ++page) {
    const auto region = memory.region_of(address + page * kPageSize);
    if (!region || region->writable) return false;
    if (region->executable) return true;
  }
  return false;
}

}  // namespace

std::optional<VirtualAddress> code_read_by(std::span<const x86::Instruction> ahead,
                                           cpu::Registers regs, const VirtualMemory& memory) {
  // What one side of a branch puts into a register must not be taken for the other's.
  std::map<VirtualAddress, cpu::Registers> on_reaching;
  for (const x86::Instruction& instruction : ahead) {
    regs = on_reaching.emplace(instruction.address, regs).first->second;
    // A constant at a fixed place is no instruction.
    if (instruction.memory && !instruction.memory->relative) {
      const VirtualAddress read = instruction.memory->address(regs, instruction.end());
      if (is_code(read, instruction.address, memory)) return read;
    }
    follow_move(instruction, regs, memory);
    if (falls_through(instruction.flow)) on_reaching.emplace(instruction.end(), regs);
    if (has_target(instruction.flow)) on_reaching.emplace(instruction.target, regs);
  }
  return std::nullopt;
}

}  // namespace twinvm
