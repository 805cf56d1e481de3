#include "engine/lockstep/state_stores.h"

#include <algorithm>

#include "engine/replica/virtual_memory.h"

namespace twinvm {
namespace {

constexpr std::array<std::size_t, 3> kStoreRunUps{23, 40, 61};

/// Their opcodes are common within other instructions, so all run-ups must agree.
bool starts_instruction(x86::Decoder& decoder, ByteView code, std::size_t start) {
  return std::ranges::all_of(kStoreRunUps, [&](std::size_t run_up) {
    std::size_t at = start - std::min(start, run_up);
    while (at < start) {
      const auto instruction = decoder.decode(code.subspan(at), {});
      at += instruction ? instruction->size : 1;
    }
    return at == start;
  });
}

void search_page(x86::Decoder& decoder, const VirtualMemory& memory, VirtualAddress page,
                 PhysicalAddress frame, std::vector<StateStore>& found) {
  Bytes code = memory.read(page - kStoreRunUps.back(), kStoreRunUps.back());
  const std::size_t before = code.size();
  std::ranges::copy(memory.read(page, kPageSize), std::back_inserter(code));
  for (std::size_t at = before; at < code.size(); ++at) {
    const auto store = x86::decode_revealing(ByteView{code}.subspan(at));
    if (!store || !store->stores_state() || !starts_instruction(decoder, code, at)) {
      continue;
    }
    const std::size_t opcode = at + store->opcode_offset;
    found.push_back({page + (at - before), frame + (opcode - before),
                     copy_of(ByteView{code}.first(at + store->size).subspan(opcode)),
                     store->trap_byte, store->kind});
  }
}

}  // namespace

bool has_used_x87(Replica& replica) {
  return std::ranges::any_of(replica.hardware().cpus(), [](const cpu::Vcpu* vcpu) {
    const cpu::VectorState state = vcpu->vector_state();
    return state.x87_status != 0 || state.x87 != cpu::VectorState{}.x87;
  });
}

std::vector<StateStore> find_state_stores(Replica& replica, x86::Decoder& decoder) {
  const PageSet resident = replica.memory().used_pages();
  const VirtualMemory memory{replica.memory(), replica.hardware().vcpu(0).special()};
  std::vector<StateStore> found;
  decoder.set_width(x86::CodeWidth::bits64);
  memory.for_each_region([&](const VirtualMemory::Region& region) {
    for (std::uint64_t offset = 0; region.executable && offset < region.size; offset += kPageSize) {
      if (!resident.contains(page_of(region.frame + offset))) continue;
      search_page(decoder, memory, region.start + offset, region.frame + offset, found);
    }
  });
  return found;
}

}  // namespace twinvm
