#include "platforms/process/stored_state.h"

#include <cfenv>

namespace twinvm::process {
namespace {

using cpu::VectorState;

constexpr std::size_t kX87Registers = 8, kX87RegisterSize = 10;

/// Says which components are in use by their values alone.
bool store_components(Process& process, const VectorState& state, std::uint64_t wanted,
                      VirtualAddress address) {
  constexpr std::size_t kAlignment = 64;
  const cpu::XsaveLayout& layout = process.cpus.system().xsave_layout();
  Bytes area(layout.size_for(wanted));
  if (address.value % kAlignment != 0 || !process.memory().read(address, area)) return false;
  layout.save(state, wanted, area);
  return process.memory().write(address, area);
}

/// FXSAVE keeps one bit for each x87 register, and FNSTENV says what kind of number it holds.
std::uint32_t tag_word(const VectorState& state) {
  enum Tag : std::uint32_t { kValid, kZero, kSpecial, kEmpty };
  constexpr unsigned kTopShift = 11, kExponentBits = 0x7fff;
  std::uint32_t tags = 0;
  for (unsigned i = 0; i < kX87Registers; ++i) {
    const VectorState::Lane& value =
        state.x87.at((i - (state.x87_status >> kTopShift)) % kX87Registers);
    const auto mantissa = load<std::uint64_t>(value);
    const unsigned exponent = load<std::uint16_t>(value, sizeof mantissa) & kExponentBits;
    const bool normal = exponent != 0 && exponent != kExponentBits && mantissa >> 63 != 0;
    const Tag tag = normal ? kValid : exponent == 0 && mantissa == 0 ? kZero : kSpecial;
    tags |= ((state.x87_tags >> i & 1) != 0 ? tag : kEmpty) << 2 * i;
  }
  return tags;
}

Bytes x87_environment(const VectorState& state) {
  constexpr std::uint32_t kUnused = 0xffff'0000;
  return copy_all(std::vector<std::uint32_t>{kUnused | state.x87_control,
                                             kUnused | state.x87_status, kUnused | tag_word(state),
                                             0, 0, 0, kUnused});
}

/// FNSTENV then masks all exceptions, and FNSAVE resets the unit.
bool store_x87(Process& process, cpu::Vcpu& vcpu, VectorState state, bool with_registers,
               VirtualAddress address) {
  constexpr std::uint16_t kExceptionPendingAndBusy = 0x8080;
  Bytes bytes = x87_environment(state);
  state.x87_control |= FE_ALL_EXCEPT | __FE_DENORM;
  state.x87_status &= ~kExceptionPendingAndBusy;
  if (with_registers) {
    for (const VectorState::Lane& value : state.x87) {
      bytes.insert(bytes.end(), value.begin(), value.begin() + kX87RegisterSize);
    }
    state.x87_control = VectorState{}.x87_control;
    state.x87_status = state.x87_tags = 0;
  }
  if (!process.memory().write(address, bytes)) return false;
  vcpu.set_vector_state(state);
  return true;
}

}  // namespace

bool store_state(Process& process, unsigned cpu, x86::Revealing::Kind kind,
                 VirtualAddress address) {
  using enum x86::Revealing::Kind;
  constexpr std::size_t kFxsaveAlignment = 16;
  cpu::Vcpu& vcpu = process.cpus[cpu];
  VectorState state = canonical(vcpu.vector_state());
  if (kind == fnstenv || kind == fnsave)
    return store_x87(process, vcpu, state, kind == fnsave, address);
  state.mxcsr_mask = kMxcsrBits;
  if (kind == fxsave) {
    return address.value % kFxsaveAlignment == 0 &&
           process.memory().write(address, bytes_of(state).first(offsetof(VectorState, reserved)));
  }
  const std::uint64_t wanted = vcpu.regs().rax & process.cpus.system().cpuid().xsave_components();
  return store_components(process, state, wanted, address);
}

}  // namespace twinvm::process
