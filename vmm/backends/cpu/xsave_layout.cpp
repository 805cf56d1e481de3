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

}  // namespace twinvm::cpu
