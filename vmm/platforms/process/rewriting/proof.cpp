#include "platforms/process/rewriting/proof.h"

#include <algorithm>
#include <set>
#include <utility>

#include "backends/x86/revealing.h"
#include "backends/x86/unstable.h"
#include "backends/x86/xsave.h"

namespace twinvm::process {
namespace {

using x86::Flow;
using x86::Instruction;

constexpr std::size_t kLargestJumpTable = 4 * kKiB;

/// HLT, INT3 and UD2 mark places that control is not meant to pass.
bool is_dead_end(const Instruction& instruction) {
  const std::string_view bytes = text_of(instruction.bytes());
  return bytes == "\xf4" || bytes == "\xcc" || bytes == "\x0f\x0b";
}

bool is_return(const Instruction& instruction) {
  const std::string_view bytes = text_of(instruction.bytes());
  return bytes == "\xc3" || bytes == "\xf3\xc3" || bytes.starts_with('\xc2');
}

/// The table of `jmp *table(,%index,8)`, which code that is not position-independent uses.
std::optional<VirtualAddress> absolute_table(const Instruction& jump) {
  constexpr std::size_t kLength = 7;
  constexpr std::uint8_t kScaleAndBase = 0xc7, kTimesEightNoBase = 0xc5;
  if (jump.size < kLength) return std::nullopt;
  const ByteView tail = jump.bytes().last(kLength);
  if (!text_of(tail).starts_with("\xff\x24") || (tail[2] & kScaleAndBase) != kTimesEightNoBase) {
    return std::nullopt;
  }
  return VirtualAddress{load<std::uint32_t>(tail, 3)};
}

class Prover {
 public:
  Prover(Code code, const Assumptions& assumptions, const Scope& scope,
         const std::vector<std::size_t>& opcodes)
      : code_(code),
        assumptions_(assumptions),
        scope_(scope),
        decoder_(scope.first_format),
        visited_(code.bytes.size()) {
    for (const std::size_t offset : opcodes) undecided_.insert(code.start + offset);
  }

  Proof run(VirtualAddress entry) && {
    targets_.insert(entry);
    // The surest evidence goes first, because it may reveal data where a weaker kind would lead.
    while (!undecided_.empty()) {
      if (!targets_.empty()) {
        follow(targets_.extract(targets_.begin()).value());
      } else if (!returns_.empty()) {
        const VirtualAddress next = returns_.extract(returns_.begin()).value();
        if (!data_.contains(next)) follow(next);
      } else if (!follow_jump_tables()) {
        break;
      }
    }
    return {std::move(rewrites_), {undecided_.begin(), undecided_.end()}};
  }

 private:
  bool inside(VirtualAddress address) const { return address - code_.start < code_.bytes.size(); }
  ByteView from(VirtualAddress address) const { return code_.bytes.subspan(address - code_.start); }

  std::optional<Instruction> decode(VirtualAddress address) {
    // Capstone does not know all of these, and control passes them whether rewritten or not.
    if (const auto trap = trap_for(from(address), {.first_format = scope_.first_format})) {
      return Instruction{.address = address, .size = static_cast<std::uint8_t>(trap->size())};
    }
    return decoder_.decode(from(address), address);
  }

  void follow(VirtualAddress address) {
    while (inside(address) && !visited_[address - code_.start] && !undecided_.empty()) {
      visited_[address - code_.start] = true;
      const auto instruction = decode(address);
      if (!instruction) return;
      note(*instruction);
      address = instruction->end();
      if (!falls_through(*instruction) || data_.contains(address)) return;
    }
  }

  void note(const Instruction& instruction) {
    undecided_.erase(undecided_.lower_bound(instruction.address),
                     undecided_.lower_bound(instruction.end()));
    const ByteView bytes = from(instruction.address).first(instruction.size);
    if (auto trap = trap_for(bytes, scope_)) {
      rewrites_.push_back({instruction.address.value, copy_of(bytes), std::move(*trap)});
    }
    if (instruction.displacement_offset != 0) {
      data_.insert(instruction.end() + load<std::int32_t>(bytes, instruction.displacement_offset));
    }
  }

  /// Queues the other places that control goes to.
  bool falls_through(const Instruction& instruction) {
    switch (instruction.flow) {
      case Flow::next: return true;
      case Flow::branch: targets_.insert(instruction.target); return true;
      case Flow::jump: targets_.insert(instruction.target); return false;
      case Flow::computed:
        if (!is_return(instruction)) computed_jumps_.push_back(instruction);
        return false;
      case Flow::call:
        // A call to the next byte only asks where that is, and data may well follow.
        if (instruction.target == instruction.end()) return false;
        targets_.insert(instruction.target);
        [[fallthrough]];
      case Flow::unknown:
        if (assumptions_.calls_return && !is_dead_end(instruction)) {
          returns_.insert(instruction.end());
        }
        return false;
    }
    return false;
  }

  /// Returns whether there was a jump to follow.
  bool follow_jump_tables() {
    if (computed_jumps_.empty() || !assumptions_.read_constants) return false;
    if (boundaries_.empty()) sweep();
    for (const Instruction& jump : std::exchange(computed_jumps_, {})) {
      if (const auto table = absolute_table(jump)) follow_table<std::uint64_t>(*table, {});
    }
    for (const VirtualAddress table : data_) {
      if (!inside(table)) follow_table<std::int32_t>(table, table);
    }
    return true;
  }

  /// A table's length is unknown. It is believed for as long as each entry names an instruction of
  /// this function, which other data all but never does.
  template <class Entry>
  void follow_table(VirtualAddress table, VirtualAddress base) {
    if (!tables_.insert(table).second) return;
    const auto case_at = [&](ByteView entries, std::size_t at) -> std::optional<VirtualAddress> {
      if (!fits(at, sizeof(Entry), entries.size())) return std::nullopt;
      const VirtualAddress target = base + load<Entry>(entries, at);
      return boundaries_.contains(target) ? std::optional{target} : std::nullopt;
    };
    if (!case_at(assumptions_.read_constants(table, sizeof(Entry)), 0)) return;
    const Bytes entries = assumptions_.read_constants(table, kLargestJumpTable);
    for (std::size_t at = 0; const auto target = case_at(entries, at); at += sizeof(Entry)) {
      targets_.insert(*target);
    }
  }

  /// Finds where instructions would start if the function held nothing else.
  void sweep() {
    for (VirtualAddress address = code_.start; inside(address) && !data_.contains(address);) {
      const auto instruction = decode(address);
      if (!instruction) return;
      boundaries_.insert(boundaries_.end(), address);
      address = instruction->end();
    }
  }

  Code code_;
  const Assumptions& assumptions_;
  Scope scope_;
  x86::Decoder decoder_;

  std::set<VirtualAddress> undecided_;
  std::vector<Rewrite> rewrites_;
  std::vector<bool> visited_;
  std::set<VirtualAddress> targets_;  ///< Of branches, jumps and calls.
  std::set<VirtualAddress> returns_;  ///< What follows a call.
  std::set<VirtualAddress> data_;     ///< What RIP-relative operands refer to.
  std::vector<Instruction> computed_jumps_;
  std::set<VirtualAddress> tables_;
  std::set<VirtualAddress> boundaries_;
};

}  // namespace

std::vector<std::size_t> find_suspect_opcodes(ByteView code, const Scope& scope) {
  std::vector<std::size_t> offsets = x86::find_unstable_opcodes(code);
  std::erase_if(offsets, [&](std::size_t at) {
    return x86::is_intercepted(x86::decode_unstable(code.subspan(at)).value().kind,
                               scope.intercepts);
  });
  std::ranges::copy(x86::find_xsave_opcodes(code), std::back_inserter(offsets));
  if (!scope.first_format)
    std::ranges::copy(x86::find_lsl_opcodes(code), std::back_inserter(offsets));
  if (scope.has_xgetbv())
    std::ranges::copy(x86::find_xgetbv_opcodes(code), std::back_inserter(offsets));
  if (scope.x87_stores)
    std::ranges::copy(x86::find_x87_store_opcodes(code), std::back_inserter(offsets));
  std::ranges::sort(offsets);
  return offsets;
}

std::optional<Bytes> trap_for(ByteView code, const Scope& scope) {
  constexpr std::string_view kLazyBindingXsave = "\x0f\xae\x64\x24\x40";  // xsave [rsp + 64]
  if (scope.linked_statically && text_of(code).starts_with(kLazyBindingXsave)) return std::nullopt;
  const auto unstable = x86::decode_unstable(code);
  if (unstable && unstable->kind != x86::Unstable::write_cr4) {
    if (x86::is_intercepted(unstable->kind, scope.intercepts)) return std::nullopt;
    return x86::encode_trap(*unstable);
  }
  const auto revealing = scope.first_format ? std::nullopt : x86::decode_revealing(code);
  if (!revealing || revealing->kind == x86::Revealing::Kind::xsave) return x86::xsave_trap(code);
  if (revealing->stores_state() && !scope.x87_stores) return std::nullopt;
  if (revealing->kind == x86::Revealing::Kind::xgetbv && !scope.has_xgetbv()) return std::nullopt;
  Bytes trap = copy_of(code.first(revealing->size));
  trap[revealing->opcode_offset] = revealing->trap_byte;
  return trap;
}

Proof prove(Code code, VirtualAddress entry, const Assumptions& assumptions, const Scope& scope) {
  const std::vector<std::size_t> opcodes = find_suspect_opcodes(code.bytes, scope);
  if (opcodes.empty()) return {};
  return Prover{code, assumptions, scope, opcodes}.run(entry);
}

}  // namespace twinvm::process
