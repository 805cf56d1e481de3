#include "tools/inject/flip.h"

#include "backends/cpu/registers.h"
#include "engine/replica/virtual_memory.h"
#include "tools/inject/control_registers.h"

namespace twinvm::inject {
namespace {

void hit(const Fault& fault, ByteSpan bytes, unsigned bit) {
  std::uint8_t& byte = bytes[bit / 8];
  const bool value = (byte >> bit % 8 & 1) != 0;
  if (fault.stuck_at != value) byte ^= 1U << bit % 8;
}

void hit_vector(const Fault& fault, cpu::Vcpu& vcpu, unsigned bit) {
  using cpu::VectorState;
  VectorState state = vcpu.vector_state();
  if (const auto* mask = std::get_if<MaskRegister>(&fault.place)) {
    hit(fault, writable_bytes_of(state.avx512.masks.at(mask->index)), bit);
  } else {
    const unsigned index = std::get<VectorRegister>(fault.place).index;
    hit(fault, writable_bytes_of(state).subspan(VectorState::offset_of(index, bit / 8)), bit % 8);
  }
  state.in_use |= VectorState::kSse | cpu::nonzero_components(state);
  vcpu.set_vector_state(state);
}

void hit_control(const Fault& fault, cpu::Vcpu& vcpu, unsigned index, unsigned bit) {
  if (const auto field = kControlRegisters[index].field) {
    return hit(fault, writable_bytes_of(field(vcpu.edit_special())), bit);
  }
  cpu::VectorState state = vcpu.vector_state();
  hit(fault, writable_bytes_of(state.mxcsr), bit);
  state.in_use |= cpu::VectorState::kSse;
  vcpu.set_vector_state(state);
}

bool flip_register(const Fault& fault, const Victim& victim) {
  cpu::Vcpu& vcpu = victim.replica.hardware().vcpu(victim.cpu);
  if (!vcpu.settle()) return false;
  for (unsigned bit = fault.bit; bit < fault.bit + fault.width; ++bit) {
    if (const auto* general = std::get_if<Register>(&fault.place)) {
      hit(fault, writable_bytes_of(vcpu.edit_regs().*cpu::kRegisters[general->index].field), bit);
    } else if (const auto* control = std::get_if<ControlRegister>(&fault.place)) {
      hit_control(fault, vcpu, control->index, bit);
    } else {
      hit_vector(fault, vcpu, bit);
    }
  }
  return true;
}

std::optional<PhysicalAddress> pick_touched(const GuestMemory& memory, std::uint64_t pick) {
  std::vector<PageNumber> pages;
  memory.used_pages().for_each([&](PageNumber page) { pages.push_back(page); });
  if (pages.empty()) return std::nullopt;
  return address_of(pages[pick / kPageSize % pages.size()]) + pick % kPageSize;
}

std::optional<PhysicalAddress> flip_memory(const Fault& fault, const Victim& victim) {
  std::optional<PhysicalAddress> first;
  std::vector<ByteSpan> bytes;
  for (unsigned skip = fault.bit / 8; skip * 8 < fault.bit + fault.width; ++skip) {
    const auto address = resolve(std::get<Memory>(fault.place), skip, victim);
    if (!address || (fault.copy == Copy::image && !victim.image)) return std::nullopt;
    const ByteSpan page = fault.copy == Copy::image
                              ? victim.image(page_of(*address))
                              : victim.replica.memory().page(page_of(*address));
    if (page.empty()) return std::nullopt;
    bytes.push_back(page.subspan(address->page_offset(), 1));
    first = first.value_or(*address);
  }
  for (unsigned bit = fault.bit; bit < fault.bit + fault.width; ++bit) {
    hit(fault, bytes[bit / 8 - fault.bit / 8], bit % 8);
  }
  // A real TLB soon loses the old entry, but a shadow page table would keep it for ever.
  if (std::get<Memory>(fault.place).space == Memory::Space::page_table) {
    victim.replica.memory().drop_all_translations();
  }
  return first;
}

}  // namespace

std::optional<PhysicalAddress> resolve(const Memory& place, unsigned skip, const Victim& victim) {
  const GuestMemory& memory = victim.replica.memory();
  if (place.space == Memory::Space::touched) return pick_touched(memory, place.offset + skip);
  if (place.space == Memory::Space::physical_address) {
    const PhysicalAddress address{place.offset + skip};
    return memory.contains(address, 1) ? std::optional{address} : std::nullopt;
  }
  const auto base = place.symbol.empty()
                        ? VirtualAddress{}
                        : victim.guest.locate(victim.replica.platform(), victim.cpu, place.symbol);
  if (!base) return std::nullopt;
  const VirtualMemory mapped{
      memory, with_kernel_tables(memory, victim.replica.hardware().vcpu(victim.cpu).special())};
  const VirtualAddress address = *base + place.offset;
  if (place.space == Memory::Space::virtual_address) return mapped.translate(address + skip);
  if (!mapped.translate(address)) return std::nullopt;
  for (unsigned level = 0;; ++level) {
    if (const auto entry = mapped.entry_address(address, level)) return *entry + skip;
    if (level == 2) return std::nullopt;
  }
}

std::optional<Landing> flip(const Fault& fault, const Victim& victim) {
  Landing landing{VirtualAddress{victim.replica.hardware().vcpu(victim.cpu).regs().rip}};
  if (!std::holds_alternative<Memory>(fault.place)) {
    return flip_register(fault, victim) ? std::optional{landing} : std::nullopt;
  }
  landing.memory = flip_memory(fault, victim);
  return landing.memory ? std::optional{landing} : std::nullopt;
}

}  // namespace twinvm::inject
