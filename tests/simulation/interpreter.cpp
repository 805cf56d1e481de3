#include "simulation/interpreter.h"

#include <asm/processor-flags.h>

#include <bit>

#include "backends/x86/operand.h"
#include "simulation/opcodes.h"
#include "simulation/scheduler.h"

namespace twinvm::simulation {

using namespace opcode;

std::optional<cpu::Exit> Interpreter::step() {
  next_ = regs_.rip;
  const auto first = fetch<std::uint8_t>();
  x86::is_rex(first) && (first & x86::kRexW) != 0 ? run_wide(first) : run_narrow(first);
  if (!exit_ || !std::holds_alternative<cpu::Crash>(*exit_)) regs_.rip = next_;
  return exit_ ? std::exchange(exit_, std::nullopt) : std::nullopt;
}

void Interpreter::run_narrow(std::uint8_t opcode) {
  const auto jump = [this](std::int64_t distance) { next_ += distance; };
  switch (opcode) {
    case kNop: return;
    case kJump: return jump(fetch<std::int32_t>());
    case kShortJump: return jump(fetch<std::int8_t>());
    case kJrcxz: return jump(fetch<std::int8_t>() * (regs_.rcx == 0 ? 1 : 0));
    case kOut:
    case kIn:
      data_[0] = regs_.rax;
      exit_ = cpu::PortAccess{fetch<std::uint8_t>(), 1, opcode == kOut, ByteSpan{data_}.first(1)};
      if (opcode == kIn) next_ = regs_.rip;
      return;
    case kRep:
      if (fetch<std::uint8_t>() != kWide || fetch<std::uint8_t>() != kMovs) return crash();
      if (regs_.rcx == 0) return;
      write({.address = regs_.rdi}, read({.address = regs_.rsi}));
      if (exit_) return;
      regs_.rsi += sizeof(std::uint64_t);
      regs_.rdi += sizeof(std::uint64_t);
      if (--regs_.rcx != 0) next_ = regs_.rip;
      return;
    default: return crash();
  }
}

void Interpreter::run_wide(std::uint8_t rex) {
  const auto opcode = fetch<std::uint8_t>();
  if (opcode == kIn) return run_narrow(opcode);
  if ((opcode & ~7) == kLoadConstant) {
    reg((opcode & 7) | (rex & 1) << 3) = fetch<std::uint64_t>();
    return;
  }
  if (opcode == kLoadRax) {
    regs_.rax = read({.address = fetch<std::uint64_t>()});
    return;
  }
  if (opcode == kEscape && fetch<std::uint8_t>() != kRdrand) return crash();
  const auto modrm = fetch<std::uint8_t>();
  std::uint64_t& named = reg((modrm >> 3 & 7) | (rex & 4) << 1);
  const Place place = decode_place(rex, modrm);
  switch (opcode) {
    case kLoad: named = read(place); return;
    case kStore: return write(place, named);
    case kLea: named = place.address; return;
    case kAdd: named += read(place); return;
    case kAddTo: return write(place, read(place) + named);
    case kAnd: return write(place, read(place) & fetch<std::int32_t>());
    case kRotate: return write(place, std::rotl(read(place), fetch<std::uint8_t>()));
    case kMultiply:
      named = read(place) * fetch<std::int32_t>() ^ system_.defect(host().core());
      return;
    case kEscape: regs_.rflags |= X86_EFLAGS_CF; return write(place, system_.dice.bits());
    default: return crash();
  }
}

Interpreter::Place Interpreter::decode_place(std::uint8_t rex, std::uint8_t modrm) {
  constexpr unsigned kRegister = 3, kSib = 4, kNoIndex = 4, kRelative = 5;
  const unsigned mode = modrm >> 6;
  const unsigned high_base = (rex & 1) << 3;
  unsigned base = modrm & 7;
  if (mode == kRegister) return {&reg(base | high_base)};
  if (mode == 0 && base == kRelative) {
    const std::int64_t distance = fetch<std::int32_t>();
    return {.address = next_ + distance};
  }
  std::uint64_t address = 0;
  if (base == kSib) {
    const auto sib = fetch<std::uint8_t>();
    const unsigned index = (sib >> 3 & 7) | (rex & 2) << 2;
    if (index != kNoIndex) address = reg(index) << (sib >> 6);
    base = sib & 7;
  }
  address += mode == 1 ? fetch<std::int8_t>() : mode == 2 ? fetch<std::int32_t>() : 0;
  return {.address = address + reg(base | high_base)};
}

template <class T>
T Interpreter::fetch() {
  const std::uint64_t at = std::exchange(next_, next_ + sizeof(T));
  return exists(at, sizeof(T)) ? load<T>(memory_, at) : T{};
}

/// Only the probe reaches its own pages.
bool Interpreter::exists(std::uint64_t address, std::size_t size) {
  const std::size_t spare = cpu::Vm::kSparePages * kPageSize;
  const bool there = fits(address, size, ToySystem::kRam) ||
                     (in_probe() && fits(address - (memory_.size() - spare), size, spare));
  if (!there) crash();
  return there;
}

std::uint64_t Interpreter::read(Place place) {
  if (place.reg != nullptr) return *place.reg;
  return exists(place.address, sizeof place.address) ? load<std::uint64_t>(memory_, place.address)
                                                     : 0;
}

void Interpreter::write(Place place, std::uint64_t value) {
  if (exit_) return;
  if (place.reg != nullptr) {
    *place.reg = value;
  } else if (in_probe() && place.address - memory_.size() < kPageSize) {
    exit_ = cpu::MemoryAccess{PhysicalAddress{place.address}, true, data_};
  } else if (exists(place.address, sizeof value)) {
    store(memory_, place.address, value);
    if (place.address >= ToySystem::kRam) return;
    written_.insert(place.address / kPageSize);
    written_.insert((place.address + sizeof value - 1) / kPageSize);
  }
}

}  // namespace twinvm::simulation
