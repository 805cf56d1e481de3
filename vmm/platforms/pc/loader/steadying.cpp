#include "platforms/pc/loader/steadying.h"

#include <algorithm>
#include <bit>

#include "backends/x86/paging.h"

namespace twinvm::pc {
namespace {

constexpr std::uint8_t kAccessedBit = std::countr_zero(x86::paging::kAccessed);

/// Puts a stub before a function that stores RSI as an entry, by way of the pointers to it.
bool set_accessed_before(LinuxText& text, VirtualAddress setter) {
  const auto stub = text.next_stub();
  const auto data = text.elf().section(".data");
  if (!stub || !data || text.at(data->address).size() < data->bytes.size()) return false;
  x86::Emitter out{*stub};
  out.bt(x86::Gpr::rsi, std::countr_zero(x86::paging::kPresent));
  const auto absent = out.jnc();
  out.bts(x86::Gpr::rsi, kAccessedBit);
  out.bind(absent);
  out.jmp(setter);
  text.add_stub(out);

  bool found = false;
  for (std::size_t at = 0; fits(at, sizeof setter, data->bytes.size()); at += sizeof setter) {
    if (load<VirtualAddress>(data->bytes, at) != setter) continue;
    store(text.at(data->address), at, *stub);
    found = true;
  }
  return found;
}

/// LOCK BTR of that bit, whatever it is applied to.
bool clears_accessed(const x86::Instruction& instruction) {
  constexpr unsigned kBtr = 6;
  ByteView code = instruction.bytes();
  if (code.front() != 0xf0 || code.back() != kAccessedBit || code.size() < 5) return false;
  code = code.subspan(x86::is_rex(code[1]) ? 2 : 1);
  return code[0] == 0x0f && code[1] == 0xba && (code[2] >> 3 & 7) == kBtr;
}

/// The page is then reported as unused. Otherwise none that is mapped could ever be evicted.
void leave_accessed_set(LinuxText& text, CodeRange function) {
  constexpr std::uint8_t kClearCarry = 0xf8, kNop = 0x90;
  for (const x86::Instruction& instruction : text.instructions(function)) {
    if (!clears_accessed(instruction)) continue;
    const ByteSpan code = text.at(instruction.address).first(instruction.size);
    std::ranges::fill(code, kNop);
    code[0] = kClearCarry;
  }
}

std::optional<AfterXsave> as_zeroing(const x86::Instruction& instruction) {
  constexpr std::uint8_t kXor = 0x31;
  const ByteView code = instruction.bytes();
  const std::uint8_t rex = x86::is_rex(code[0]) ? code[0] : 0;
  const ByteView plain = code.subspan(rex != 0 ? 1 : 0);
  const auto operand = plain[0] == kXor ? x86::decode_operand(rex, plain.subspan(1)) : std::nullopt;
  if (!operand || operand->in_memory || operand->base != operand->reg) return std::nullopt;
  return AfterXsave{instruction.address, copy_of(code), operand->reg};
}

}  // namespace

void keep_pages_accessed(LinuxText& text) {
  bool sets = false;
  for (const auto& [name, range] : text.functions()) {
    if (name == "native_set_pte" || name == "native_set_pmd" || name == "native_set_pud") {
      sets = set_accessed_before(text, range.start) || sets;
    }
  }
  for (const auto& [name, range] : text.functions()) {
    if (sets &&
        (name.ends_with("p_test_and_clear_young") || name.ends_with("p_clear_flush_young"))) {
      leave_accessed_set(text, range);
    }
  }
}

std::vector<AfterXsave> find_xsaves(LinuxText& text) {
  constexpr std::string_view kXsaveAtRdi = "\x48\x0f\xae\x27";
  std::vector<AfterXsave> found;
  const auto section = text.elf().section(".text");
  const std::string_view code = section ? text_of(section->bytes) : "";
  for (auto at = code.find(kXsaveAtRdi); at != std::string_view::npos;
       at = code.find(kXsaveAtRdi, at + 1)) {
    const auto function = text.function_at(section->address + at);
    if (!function) continue;
    const std::vector<x86::Instruction> all = text.instructions(function->range);
    const auto xsave = std::ranges::find(all, section->address + at, &x86::Instruction::address);
    if (all.end() - xsave < 2) continue;
    if (auto site = as_zeroing(xsave[1])) found.push_back(std::move(*site));
  }
  return found;
}

}  // namespace twinvm::pc
