// Which registers there are to hit.

#include "base/error.h"
#include "tools/inject/control_registers.h"
#include "tools/inject/fault.h"

namespace twinvm::inject {

std::vector<Place> vector_registers(std::uint64_t components) {
  using cpu::VectorState;
  const bool avx512 = (components & VectorState::kAvx512) != 0;
  const unsigned bits = avx512 ? 512 : (components & VectorState::kAvx) != 0 ? 256 : 128;
  const unsigned count = avx512 ? VectorState::kRegistersWithAvx512 : VectorState::kRegisters;
  std::vector<Place> places;
  for (unsigned index = 0; index < count; ++index) places.emplace_back(VectorRegister{index, bits});
  for (unsigned index = 0; avx512 && index < cpu::Avx512State::kMasks; ++index) {
    places.emplace_back(MaskRegister{index});
  }
  return places;
}

bool is_privileged(const Place& place) {
  const auto* control = std::get_if<ControlRegister>(&place);
  return control != nullptr && kControlRegisters.at(control->index).name.starts_with("cr");
}

void require_register(const Place& place, const cpu::System& system) {
  if (const auto obstacle = system.obstacle_to_control_faults(); obstacle && is_privileged(place)) {
    fail("a fault in {} has no meaning here: {}", name_of(place), *obstacle);
  }
  const cpu::Cpuid& processor = system.cpuid();
  const auto* wanted = std::get_if<VectorRegister>(&place);
  if (processor.has_avx512() || (wanted == nullptr && !std::holds_alternative<MaskRegister>(place)))
    return;
  const auto last = std::get<VectorRegister>(vector_registers(processor.xsave_components()).back());
  if (wanted != nullptr && wanted->index <= last.index && wanted->bits <= last.bits) return;
  fail("the guest's processor has no {}; its vector registers end with {}", name_of(place),
       name_of(last));
}

}  // namespace twinvm::inject
