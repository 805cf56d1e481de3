#include "engine/lockstep/cure.h"

#include <algorithm>
#include <list>
#include <set>

#include "backends/x86/emitter.h"
#include "engine/rendezvous/patch.h"
#include "engine/replica/virtual_memory.h"

namespace twinvm {
namespace {

constexpr std::size_t kLongestUnstable = 6;

/// Where the instruction with this opcode seems to start, if there seems to be one.
std::optional<std::size_t> apparent_start(x86::Decoder& decoder, ByteView code,
                                          std::size_t opcode) {
  // x86 code falls into step within a few instructions, wherever decoding starts.
  constexpr std::size_t kRunUp = 48;
  for (const std::size_t run_up : {kRunUp, kRunUp + 1}) {
    for (std::size_t at = opcode - std::min(opcode, run_up); at <= opcode;) {
      const auto unstable = x86::decode_unstable(code.subspan(at));
      if (unstable && at + unstable->size > opcode) return at;
      const auto instruction = decoder.decode(code.subspan(at), {});
      at += instruction ? instruction->size : 1;
    }
  }
  return std::nullopt;
}

/// A run that takes its answers from the script and leaves that as it is.
class ThrowawayRun final : private World {
 public:
  ThrowawayRun(Side& side, const Script& script, std::span<const Suspect> suspects)
      : side_(side), replica_(side.replica), script_(script), suspects_(suspects) {
    replica_.connect(*this);
  }

  /// Whether it has stopped at a trap.
  bool run(Duration limit) {
    try {
      return run_script(limit);
    } catch (const Divergence&) {
      return false;
    }
  }

  std::optional<Cure> make_cure() const {
    const VirtualMemory memory{replica_.memory(), replica_.vcpu().special()};
    const VirtualAddress address{replica_.vcpu().regs().rip};
    const auto physical = memory.translate(address);
    const auto instruction = x86::decode_unstable(memory.read(address, kLongestUnstable));
    if (!physical || !instruction) return {};
    const std::size_t last = instruction->size - 1;
    if (memory.translate(address + last) != *physical + last) return {};
    return Cure{next_, {*physical, x86::encode_trap(*instruction)}, address, instruction->kind};
  }

 private:
  /// Ends with a Divergence at the end of the script, if not before.
  bool run_script(Duration limit) {
    for (;;) {
      const Record* record = next_ < script_.size() ? &script_[next_] : nullptr;
      if (record != nullptr && std::holds_alternative<Record::Checkpoint>(record->body))
        return false;
      if (record != nullptr && !std::holds_alternative<Record::Exit>(record->body)) {
        follow(*record, replica_, [this] { ++next_; });
        continue;
      }
      if (!replica_.turn()) return false;
      const cpu::Exit exit = run_with_traps(limit);
      const auto* port = std::get_if<cpu::PortAccess>(&exit);
      if (port != nullptr && port->port == x86::kProofPort && !port->write) return true;
      if (record == nullptr) return false;
      expect_exit(*record, fingerprint(replica_, exit));
      ++next_;
      handle(replica_, std::get<Record::Exit>(record->body), exit);
    }
  }

  Reply call(Request request) override {
    if (next_ == script_.size()) throw Divergence{"the script has ended"};
    expect_call(script_[next_], request);
    return std::get<Record::Call>(script_[next_++].body).verified_reply();
  }

  cpu::Exit run_with_traps(Duration limit) {
    // A read, because every back end reports that with RIP still at the instruction's first prefix.
    x86::Emitter trap{{}};
    trap.in_al(x86::kProofPort);
    std::list<Patch> patches;
    for (const Suspect& suspect : suspects_) {
      if (same_bytes(replica_.memory().view(suspect.physical, 2), suspect.opcode)) {
        patches.emplace_back(replica_.memory(), suspect.physical, trap.code());
      }
    }
    const Instant until = Clock::now() + limit;
    cpu::Exit exit = cpu::Kicked{};
    while (kicked(exit) && Clock::now() < until) {
      exit = side_.runner.run(until);
    }
    return exit;
  }

  Side& side_;
  Replica& replica_;
  const Script& script_;
  std::span<const Suspect> suspects_;
  std::size_t next_ = 0;
};

std::vector<Suspect> suspects_of(Side& side) {
  const GuestMemory& memory = side.replica.memory();
  const PageSet resident = memory.used_pages();
  const cpu::Intercepts intercepts = side.replica.hardware().system().cpuid().intercepts;
  std::vector<Suspect> suspects;
  PageSet searched;
  const auto search = [&](VirtualAddress address, PageNumber page) {
    if (!resident.contains(page) || searched.contains(page)) return;
    searched.insert(page);
    const ByteView code = memory.page(page);
    for (const std::size_t at : x86::find_unstable_opcodes(code)) {
      const x86::Unstable kind = x86::decode_unstable(code.subspan(at)).value().kind;
      if (kind == x86::Unstable::write_cr4 || x86::is_intercepted(kind, intercepts)) continue;
      const auto start = apparent_start(side.decoder, code, at);
      suspects.push_back({address + start.value_or(at),
                          address_of(page) + at,
                          {code[at], code[at + 1]},
                          kind,
                          start.has_value()});
    }
  };
  const cpu::Vcpu& vcpu = side.replica.hardware().vcpu(side.replica.turn().value_or(0));
  VirtualMemory{memory, vcpu.special()}.for_each_region([&](const VirtualMemory::Region& region) {
    if (!region.executable || !memory.contains(region.frame, 1)) return;
    for (std::uint64_t offset = 0; offset < region.size; offset += kPageSize) {
      search(region.start + offset, page_of(region.frame + offset));
    }
  });
  return suspects;
}

}  // namespace

std::vector<Suspect> find_suspects(std::span<Side* const> sides) {
  std::vector<Suspect> suspects;
  std::set<PhysicalAddress> known;
  for (Side* side : sides) {
    std::ranges::copy_if(suspects_of(*side), std::back_inserter(suspects),
                         [&](const Suspect& one) { return known.insert(one.physical).second; });
  }
  const PageSet written = sides[0]->sums.touched();
  std::ranges::stable_sort(suspects, std::greater{}, [&](const Suspect& suspect) {
    return std::pair{suspect.likely, written.contains(page_of(suspect.physical))};
  });
  return suspects;
}

std::optional<Cure> prove(Side& side, const Script& script, std::span<const Suspect> suspects,
                          Duration limit) {
  ThrowawayRun run{side, script, suspects};
  return run.run(limit) ? run.make_cure() : std::nullopt;
}

std::optional<VirtualAddress> prove(Side& side, const Script& script,
                                    std::span<const StateStore> stores, Duration limit) {
  std::vector<Suspect> suspects;
  for (const StateStore& store : stores) {
    suspects.push_back({store.address, store.physical, {store.code[0], store.code[1]}});
  }
  if (!ThrowawayRun{side, script, suspects}.run(limit)) return std::nullopt;
  return VirtualAddress{side.replica.vcpu().regs().rip};
}

}  // namespace twinvm
