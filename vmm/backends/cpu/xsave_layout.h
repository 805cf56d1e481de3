#pragma once

#include <vector>

#include "backends/cpu/cpu_state.h"
#include "backends/cpu/cpuid.h"

namespace twinvm::cpu {

/// Where XSAVE puts the components of a VectorState. AMD and Intel differ about those of AVX-512.
class XsaveLayout {
 public:
  /// One of those that follow the header.
  struct Component {
    std::uint64_t bit = 0;
    std::size_t in_state = 0;
    std::size_t size = 0;
    std::size_t in_area = 0;

    bool operator==(const Component&) const = default;
  };

  explicit XsaveLayout(const Cpuid& cpuid);

  /// The one that debuggers expect, with these components.
  static XsaveLayout of_intel(std::uint64_t components);

  const std::vector<Component>& components() const { return components_; }

  /// As in XCR0. x87 and SSE are always among them.
  std::uint64_t bits() const;

  /// Of an area with all components, and never less than one with AVX.
  std::size_t size() const;

  Bytes pack(const VectorState& state) const;

  /// How much of its area XSAVE uses for the `wanted` components.
  std::size_t size_for(std::uint64_t wanted) const;

  /// Does to an area of that size what XSAVE would.
  void save(const VectorState& state, std::uint64_t wanted, ByteSpan area) const;

  /// Of those after the header, a component that it does not call in use stays zero.
  VectorState unpack(ByteView area) const;

 private:
  XsaveLayout() = default;

  std::vector<Component> components_;
};

/// The bits of the components after the header that are not all zeros.
std::uint64_t nonzero_components(const VectorState& state);

/// The same registers without whatever the processor keeps at its own discretion, so that equal
/// states have equal bytes.
VectorState canonical(VectorState state);

}  // namespace twinvm::cpu
