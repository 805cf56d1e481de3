#include "tools/gdb/successors.h"

#include <algorithm>

#include "backends/cpu/registers.h"

namespace twinvm::gdb {
namespace {

constexpr std::uint8_t kFsPrefix = 0x64, kGsPrefix = 0x65, kRex = 0x40;
constexpr std::uint8_t kRexBase = 1, kRexIndex = 2, kRexWide = 8;
constexpr std::string_view kLegacyPrefixes = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
constexpr std::uint8_t kReturnAndPop = 0xc2, kReturn = 0xc3, kFarReturnAndPop = 0xca,
                       kFarReturn = 0xcb, kInterruptReturn = 0xcf, kIndirect = 0xff;
constexpr unsigned kIndirectCall = 2, kIndirectJump = 4;  // In the middle of the ModRM byte.

/// Works out where a return, or a jump or call through a register or memory, is about to go.
class ComputedBranch {
 public:
  ComputedBranch(const x86::Instruction& instruction, const cpu::Registers& regs,
                 const cpu::SpecialRegisters& special, const MemoryReader& read)
      : end_(instruction.end()),
        regs_(regs),
        read_(read),
        wide_(special.cs.l != 0),
        rest_(instruction.bytes()) {
    for (; rest_.size() > 1; rest_ = rest_.subspan(1)) {
      const std::uint8_t byte = rest_[0];
      if (wide_ && (byte & 0xf0) == kRex) {
        rex_ = byte;
      } else if (kLegacyPrefixes.find(static_cast<char>(byte)) == std::string_view::npos) {
        break;
      }
      if (byte == kFsPrefix) segment_base_ = special.fs.base;
      if (byte == kGsPrefix) segment_base_ = special.gs.base;
    }
  }

  /// Nothing for any other instruction.
  std::optional<std::uint64_t> destination() {
    switch (take<std::uint8_t>()) {
      case kReturn:
      case kReturnAndPop: return word_at(regs_.rsp, wide_);
      case kFarReturn:
      case kFarReturnAndPop:
      case kInterruptReturn: return word_at(regs_.rsp, (rex_ & kRexWide) != 0);
      case kIndirect: return operand();
      default: return std::nullopt;
    }
  }

 private:
  std::optional<std::uint64_t> operand() {
    constexpr unsigned kRegisterMode = 3, kHasIndex = 4, kNoIndex = 4, kNoBase = 5;
    const auto modrm = take<std::uint8_t>();
    const unsigned mode = modrm >> 6, kind = modrm >> 3 & 7, place = modrm & 7;
    if (kind != kIndirectCall && kind != kIndirectJump) return std::nullopt;
    if (mode == kRegisterMode) return general(place, kRexBase);

    std::uint64_t address = 0;
    unsigned base = place;
    if (place == kHasIndex) {
      const auto sib = take<std::uint8_t>();
      const unsigned index = sib >> 3 & 7;
      base = sib & 7;
      if (index != kNoIndex || (rex_ & kRexIndex) != 0)
        address = general(index, kRexIndex) << (sib >> 6);
    }
    const bool has_base = mode != 0 || base != kNoBase;
    if (has_base) address += general(base, kRexBase);
    if (!has_base && place != kHasIndex && wide_) address += end_.value;
    if (mode == 1) address += take<std::int8_t>();
    if (mode == 2 || !has_base) address += take<std::int32_t>();
    return word_at(segment_base_ + (wide_ ? address : address & UINT32_MAX), wide_);
  }

  std::uint64_t general(unsigned number, std::uint8_t rex_bit) const {
    return regs_.*cpu::kRegisters.at(number + ((rex_ & rex_bit) != 0 ? 8 : 0)).field;
  }

  std::optional<std::uint64_t> word_at(std::uint64_t address, bool wide) const {
    const std::size_t size = wide ? sizeof(std::uint64_t) : sizeof(std::uint32_t);
    const Bytes bytes = read_(VirtualAddress{address}, size);
    if (bytes.size() < size) return std::nullopt;
    return wide ? load<std::uint64_t>(bytes) : load<std::uint32_t>(bytes);
  }

  /// Zero past the end, which only 16-bit addressing can reach.
  template <class T>
  T take() {
    if (rest_.size() < sizeof(T)) return 0;
    return load<T>(std::exchange(rest_, rest_.subspan(sizeof(T))));
  }

  VirtualAddress end_;
  const cpu::Registers& regs_;
  const MemoryReader& read_;
  bool wide_;
  ByteView rest_;
  std::uint8_t rex_ = 0;
  std::uint64_t segment_base_ = 0;
};

}  // namespace

Successors successors(x86::Decoder& decoder, const cpu::Registers& regs,
                      const cpu::SpecialRegisters& special, const MemoryReader& read) {
  using x86::Flow;
  const VirtualAddress rip{regs.rip};
  const bool sixteen_bits = special.cs.l == 0 && special.cs.db == 0;
  if (sixteen_bits) return {};
  decoder.set_width(special.cs.l != 0 ? x86::CodeWidth::bits64 : x86::CodeWidth::bits32);
  const auto instruction = decoder.decode(read(rip, x86::kLongestInstruction), rip);
  if (!instruction) return {};

  Addresses next{instruction->end()};
  if (instruction->flow == Flow::branch) next.insert(instruction->target);
  if (instruction->flow == Flow::jump || instruction->flow == Flow::call)
    next = {instruction->target};
  if (const auto destination = ComputedBranch{*instruction, regs, special, read}.destination()) {
    next = {VirtualAddress{*destination}};
  }
  if (next != Addresses{rip}) {
    std::erase_if(next, [&](VirtualAddress address) { return address - rip < instruction->size; });
  }
  return {next, instruction->flow != Flow::computed && instruction->flow != Flow::unknown};
}

}  // namespace twinvm::gdb
