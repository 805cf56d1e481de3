#include "engine/lockstep/unstable.h"

#include <list>

#include "backends/x86/emitter.h"
#include "backends/x86/revealing.h"
#include "engine/lockstep/rehearsal.h"
#include "engine/rendezvous/patch.h"
#include "engine/replica/virtual_memory.h"

namespace twinvm {
namespace {

// x86 code falls into step within a few instructions, wherever decoding starts.
constexpr std::array<std::size_t, 3> kRunUps{23, 40, 61};

/// Where the instruction that holds the byte at `offset` starts, if decoding starts before it.
std::size_t start_of(x86::Decoder& decoder, ByteView code, std::size_t offset, std::size_t run_up) {
  for (std::size_t at = offset - std::min(offset, run_up);;) {
    const auto unstable = x86::decode_unstable(code.subspan(at));
    const auto other = decoder.decode(code.subspan(at), {});
    const std::size_t size = unstable ? unstable->size : other ? other->size : 1;
    if (at + size > offset) return at;
    at += size;
  }
}

/// `code` ends with one page, and `add` takes offsets in it.
void search(Side& side, ByteView code, Suspicion suspicion, auto&& add) {
  const auto start = std::bind_front(start_of, std::ref(side.decoder), code);
  const std::size_t first = code.size() - kPageSize;
  if (suspicion == Suspicion::stores_x87_state) {
    for (std::size_t at = first; at < code.size(); ++at) {
      const auto store = x86::decode_revealing(code.subspan(at));
      // Their opcodes are common within other instructions, so all run-ups must agree.
      if (store && store->stores_state() &&
          std::ranges::all_of(kRunUps, [&](auto run_up) { return start(at, run_up) == at; })) {
        add(at, at + store->opcode_offset, x86::name_of(store->kind), true);
      }
    }
    return;
  }
  const cpu::Intercepts intercepts = side.replica().hardware().system().cpuid().intercepts;
  for (const std::size_t at : x86::find_unstable_opcodes(code)) {
    const x86::Unstable kind = x86::decode_unstable(code.subspan(at)).value().kind;
    if (at < first || kind == x86::Unstable::write_cr4 || x86::is_intercepted(kind, intercepts))
      continue;
    const auto run_up = std::ranges::find_if(kRunUps, [&](auto length) {
      return x86::decode_unstable(code.subspan(start(at, length))).has_value();
    });
    const bool likely = run_up != kRunUps.end();
    add(likely ? start(at, *run_up) : at, at, x86::name_of(kind), likely);
  }
}

/// Runs the leader with a trap on each suspect that was there when its step began.
class TrappingRunner final : public Runner {
 public:
  struct Caught {};

  TrappingRunner(Side& side, NoDisturbance& none)
      : Runner(side.replica(), side.role(), side.worker.alarm(), none), side_(side) {}

  void arm(std::span<const Suspect> suspects) {
    armed_.clear();
    std::ranges::copy_if(suspects, std::back_inserter(armed_), [this](const Suspect& suspect) {
      return same_bytes(replica().memory().view(suspect.physical, 2), suspect.opcode);
    });
  }

  cpu::Exit run(Instant until) override {
    // A read, because every back end reports that with RIP still at the instruction's first prefix.
    x86::Emitter trap{{}};
    trap.in_al(x86::kProofPort);
    arm(std::vector{armed_});
    std::list<Patch> patches;
    for (const Suspect& each : armed_)
      patches.emplace_back(replica().memory(), each.physical, trap.code());
    cpu::Exit exit = side_.run(until);
    const auto* port = std::get_if<cpu::PortAccess>(&exit);
    if (port != nullptr && port->port == x86::kProofPort && !port->write) throw Caught{};
    return exit;
  }

 private:
  Side& side_;
  std::vector<Suspect> armed_;
};

std::optional<Proof> proof_at(Replica& replica, std::size_t step) {
  const VirtualMemory memory{replica.memory(), replica.vcpu().special()};
  const VirtualAddress address{replica.vcpu().regs().rip};
  const Bytes code = memory.read(address, x86::kLongestInstruction);
  if (const auto store = x86::decode_revealing(code); store && store->stores_state()) {
    const PhysicalAddress opcode = memory.translate(address + store->opcode_offset).value();
    return Proof{step, address, x86::name_of(store->kind), {opcode, {store->trap_byte}}};
  }
  const auto instruction = x86::decode_unstable(code);
  if (!instruction) return std::nullopt;
  const PhysicalAddress physical = memory.translate(address).value();
  const std::size_t last = instruction->size - 1;
  if (memory.translate(address + last) != physical + last) return std::nullopt;
  return Proof{
      step, address, x86::name_of(instruction->kind), {physical, x86::encode_trap(*instruction)}};
}

}  // namespace

std::vector<Suspect> find_suspects(Shared& shared, Suspicion suspicion) {
  std::vector<Suspect> suspects;
  std::set<PhysicalAddress> known;
  // The stores are in libraries, which stay.
  for (std::size_t i = 0; i < (suspicion == Suspicion::unstable ? shared.sides.size() : 1); ++i) {
    Side& side = shared.sides[i];
    const GuestMemory& ram = side.replica().memory();
    const cpu::SpecialRegisters& special = side.replica().last_vcpu().special();
    // Where the kernel's tables are others, they hide user code, and user mode's hide modules.
    const VirtualMemory memory{
        ram, shared.booted && i == 0 ? with_kernel_tables(ram, special) : special};
    side.decoder.set_width(special.cs.l != 0 ? x86::CodeWidth::bits64 : x86::CodeWidth::bits32);
    PageSet unsearched = ram.used_pages();
    memory.for_each_region([&](const VirtualMemory::Region& region) {
      for (std::uint64_t at = 0; region.executable && at < region.size; at += kPageSize) {
        const PhysicalAddress frame = region.frame + at;
        if (!unsearched.contains(page_of(frame))) continue;
        unsearched.erase(page_of(frame));
        Bytes code = memory.read(region.start + at - kRunUps.back(), kRunUps.back());
        const std::size_t before = code.size();
        code.resize(before + kPageSize);
        copy_bytes(ram.page(page_of(frame)), ByteSpan{code}.subspan(before));
        search(side, code, suspicion, [&](auto start, auto opcode, auto name, bool likely) {
          if (opcode + 1 >= code.size() || !known.insert(frame + (opcode - before)).second) return;
          suspects.push_back({region.start + at + (start - before),
                              frame + (opcode - before),
                              {code[opcode], code[opcode + 1]},
                              name,
                              likely});
        });
      }
    });
  }
  const PageSet written = shared.side(Role::leader).sums.touched();
  std::ranges::stable_sort(suspects, std::greater{}, [&](const Suspect& suspect) {
    return std::pair{suspect.likely, written.contains(page_of(suspect.physical))};
  });
  return suspects;
}

bool has_used_x87(Replica& replica) {
  return std::ranges::any_of(replica.hardware().cpus(), [](const cpu::Vcpu* vcpu) {
    const cpu::VectorState state = vcpu->vector_state();
    return state.x87_status != 0 || state.x87 != cpu::VectorState{}.x87;
  });
}

std::optional<Proof> prove(Shared& shared, std::span<const Suspect> suspects, std::size_t from,
                           Duration more) {
  Side& leader = shared.side(Role::leader);
  NoDisturbance none;
  TrappingRunner runner{leader, none};
  const Record onward{Record::Exit{}, more};
  Rehearsal rehearsal{leader, runner, shared, shared.script.size(), &onward};
  try {
    std::optional<std::size_t> armed_for;
    rehearsal.run([&] {
      if (rehearsal.position >= from &&
          std::exchange(armed_for, rehearsal.position) != rehearsal.position)
        runner.arm(suspects);
    });
    return std::nullopt;
  } catch (const TrappingRunner::Caught&) {
    return proof_at(leader.replica(), rehearsal.position);
  }
}

bool is_trap_at(const std::set<VirtualAddress>& addresses, Replica& replica,
                const cpu::Exit& exit) {
  const auto* port = std::get_if<cpu::PortAccess>(&exit);
  if (port != nullptr && x86::trap_at_port(port->port)) {
    const VirtualAddress rip{Record::Exit::of(replica, exit).regs.rip};
    if (addresses.contains(rip) || addresses.contains(rip - x86::kTrapOutSize)) return true;
  }
  const auto invalid = replica.platform().invalid_instruction(replica.turn().value());
  return invalid && addresses.contains(*invalid);
}

}  // namespace twinvm
