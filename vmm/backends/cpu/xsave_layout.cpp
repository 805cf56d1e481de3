#include "backends/cpu/xsave_layout.h"

#include <algorithm>
#include <bit>

namespace twinvm::cpu {
namespace {

constexpr std::size_t kHeaderEnd = offsetof(VectorState, ymm_high);

constexpr std::array<XsaveLayout::Component, 4> kIntelComponents{{
    {1 << 2, offsetof(VectorState, ymm_high), sizeof VectorState::ymm_high, 0x240},
    {1 << 5, offsetof(VectorState, avx512.masks), sizeof Avx512State::masks, 0x440},
    {1 << 6, offsetof(VectorState, avx512.zmm_high), sizeof Avx512State::zmm_high, 0x480},
    {1 << 7, offsetof(VectorState, avx512.more_zmm), sizeof Avx512State::more_zmm, 0x680},
}};

}  // namespace

XsaveLayout::XsaveLayout(const Cpuid& cpuid) : XsaveLayout(of_intel(cpuid.xsave_components())) {
  for (Component& component : components_) {
    component.in_area = cpuid.query(leaf::kXsave, std::countr_zero(component.bit)).ebx;
  }
}

XsaveLayout XsaveLayout::of_intel(std::uint64_t components) {
  XsaveLayout layout;
  std::ranges::copy_if(kIntelComponents, std::back_inserter(layout.components_),
                       [&](const Component& each) { return (components & each.bit) != 0; });
  return layout;
}

std::uint64_t XsaveLayout::bits() const {
  std::uint64_t bits = VectorState::kX87 | VectorState::kSse;
  for (const Component& component : components_) bits |= component.bit;
  return bits;
}

std::size_t XsaveLayout::size() const {
  return components_.empty() ? VectorState::kSizeWithAvx
                             : components_.back().in_area + components_.back().size;
}

Bytes XsaveLayout::pack(const VectorState& state) const {
  Bytes area(size());
  copy_bytes(bytes_of(state).first(kHeaderEnd), area);
  store(area, offsetof(VectorState, in_use), state.in_use & bits());
  for (const Component& each : components_) {
    copy_bytes(bytes_of(state).subspan(each.in_state, each.size),
               ByteSpan{area}.subspan(each.in_area));
  }
  return area;
}

std::size_t XsaveLayout::size_for(std::uint64_t wanted) const {
  std::size_t end = kHeaderEnd;
  for (const Component& each : components_) {
    if ((wanted & each.bit) != 0) end = each.in_area + each.size;
  }
  return end;
}

void XsaveLayout::save(const VectorState& state, std::uint64_t wanted, ByteSpan area) const {
  constexpr std::size_t kInUse = offsetof(VectorState, in_use);
  const Bytes all = pack(state);
  const auto copy = [&](std::uint64_t bits, std::size_t start, std::size_t end) {
    if ((wanted & bits) != 0)
      copy_bytes(ByteView{all}.subspan(start, end - start), area.subspan(start));
  };
  copy(VectorState::kX87, 0, offsetof(VectorState, mxcsr));
  copy(VectorState::kSse | VectorState::kAvx, offsetof(VectorState, mxcsr),
       offsetof(VectorState, x87));
  copy(VectorState::kX87, offsetof(VectorState, x87), offsetof(VectorState, xmm));
  copy(VectorState::kSse, offsetof(VectorState, xmm), offsetof(VectorState, reserved));
  for (const Component& each : components_) copy(each.bit, each.in_area, each.in_area + each.size);
  store(area, kInUse, (load<std::uint64_t>(area, kInUse) & ~wanted) | (state.in_use & wanted));
}

VectorState XsaveLayout::unpack(ByteView area) const {
  VectorState state;
  copy_bytes(area.first(kHeaderEnd), writable_bytes_of(state));
  state.in_use &= bits();
  for (const Component& each : components_) {
    if ((state.in_use & each.bit) == 0) continue;
    copy_bytes(area.subspan(each.in_area, each.size),
               writable_bytes_of(state).subspan(each.in_state));
  }
  return state;
}

std::uint64_t nonzero_components(const VectorState& state) {
  static constexpr VectorState kInitial;
  std::uint64_t bits = 0;
  for (const XsaveLayout::Component& each : kIntelComponents) {
    const bool initial = same_bytes(bytes_of(state).subspan(each.in_state, each.size),
                                    bytes_of(kInitial).subspan(each.in_state, each.size));
    bits |= initial ? 0 : each.bit;
  }
  return bits;
}

VectorState canonical(VectorState state) {
  state.x87_opcode = 0;
  state.x87_instruction = state.x87_operand = 0;
  state.mxcsr_mask = 0;
  state.reserved = {};
  state.rest_of_header = {};
  // Claiming the upper halves when they are zero would slow SSE code down on some processors.
  state.in_use = VectorState::kX87 | VectorState::kSse | nonzero_components(state);
  return state;
}

}  // namespace twinvm::cpu
