#include "engine/rendezvous/probe.h"

#include <algorithm>
#include <cstddef>

namespace twinvm {
namespace {

using x86::Gpr;

// The layout of the probe's data page.
constexpr std::size_t kSavedRcx = 0;
constexpr std::size_t kSavedRax = 8;
constexpr std::size_t kVectorScratch = 512;  // FXSAVE needs this much, and alignment.
constexpr std::size_t kCounters = 1024;

// A probe's counters.
constexpr unsigned kRuns = 0;
constexpr unsigned kLongRuns = 1;  // Those that got past the first term.

constexpr std::size_t counter_offset(unsigned counter) {
  return kCounters + counter * sizeof(std::uint64_t);
}

void emit_count(x86::Emitter& out, const ProbeSpace& space, unsigned counter) {
  out.mov(Gpr::rcx, space.data() + counter_offset(counter));
  out.lea(Gpr::rcx, Gpr::rcx, 1);
  out.mov(space.data() + counter_offset(counter), Gpr::rcx);
}

VirtualAddress emit_avx512_spill(x86::Emitter& out, VirtualAddress scratch, std::size_t offset) {
  using cpu::VectorState;
  constexpr std::size_t kHalves = offsetof(VectorState, avx512.zmm_high);
  constexpr std::size_t kWholes = offsetof(VectorState, avx512.more_zmm);
  constexpr std::size_t kMask = 8, kHalf = 32, kWhole = 64;
  if (offset < kHalves) {
    out.kmovq(scratch, (offset - offsetof(VectorState, avx512.masks)) / kMask);
    return scratch + offset % kMask;
  }
  if (offset < kWholes) {
    out.vmovups_zmm(scratch, (offset - kHalves) / kHalf);
    return scratch + kHalf + (offset - kHalves) % kHalf;
  }
  out.vmovups_zmm(scratch, VectorState::kRegisters + (offset - kWholes) / kWhole);
  return scratch + (offset - kWholes) % kWhole;
}

/// Stores the register that holds this offset of VectorState, and says where that word is.
VirtualAddress emit_spill(x86::Emitter& out, VirtualAddress scratch, std::size_t offset) {
  constexpr std::size_t kLow = offsetof(cpu::VectorState, xmm);
  constexpr std::size_t kHigh = offsetof(cpu::VectorState, ymm_high);
  constexpr std::size_t kLane = sizeof(cpu::VectorState::Lane);
  if (offset < kLow) {
    out.fxsave(scratch);
    return scratch + offset;
  }
  if (offset >= cpu::VectorState::kSizeWithAvx) return emit_avx512_spill(out, scratch, offset);
  if (offset < kHigh) {
    out.movups(scratch, (offset - kLow) / kLane);
  } else {
    out.vextractf128_high(scratch, (offset - kHigh) / kLane);
  }
  return scratch + offset % kLane;
}

/// Leaves zero in RCX if the term holds.
void emit_difference(x86::Emitter& out, const ProbeSpace& space, const Term& term) {
  const bool general = term.kind == Term::Kind::general;
  if (general && static_cast<Gpr>(term.where) != Gpr::rcx) {
    out.mov(Gpr::rcx, -term.value);
    return out.lea(Gpr::rcx, static_cast<Gpr>(term.where), Gpr::rcx);
  }
  out.mov(space.data() + kSavedRax, Gpr::rax);
  if (general) {
    out.mov(Gpr::rax, space.data() + kSavedRcx);
  } else if (term.kind == Term::Kind::vector) {
    out.mov(Gpr::rax, emit_spill(out, space.data() + kVectorScratch, term.where));
  } else {
    out.movabs_rax(VirtualAddress{term.where});
  }
  out.mov(Gpr::rcx, -term.value);
  out.lea(Gpr::rcx, Gpr::rax, Gpr::rcx);
  out.mov(Gpr::rax, space.data() + kSavedRax);
}

}  // namespace

void emit_displaced(x86::Emitter& out, x86::Decoder& decoder, const Site& site) {
  for (std::size_t done = 0; done < site.code.size();) {
    const x86::Instruction instruction =
        decoder.decode(ByteView{site.code}.subspan(done), site.address + done).value();
    out.relocate(instruction);
    if (instruction.flow == x86::Flow::jump || instruction.flow == x86::Flow::computed) return;
    done += instruction.size;
  }
  out.jmp(site.address + site.code.size());
}

void emit_counter(x86::Emitter& out, x86::Decoder& decoder, const ProbeSpace& space,
                  const Site& site, unsigned counter) {
  out.mov(space.data() + kSavedRcx, Gpr::rcx);
  emit_count(out, space, counter);
  out.mov(Gpr::rcx, space.data() + kSavedRcx);
  emit_displaced(out, decoder, site);
}

std::uint64_t read_counter(const ProbeSpace& space, unsigned counter) {
  return load<std::uint64_t>(space.data_bytes(), counter_offset(counter));
}

void clear_counters(const ProbeSpace& space) {
  std::ranges::fill(space.data_bytes().subspan(kCounters), 0);
}

ProbeLoad take_load(const ProbeSpace& space, std::span<const Term> terms) {
  const auto cost_of = [](const Term& term) -> Duration {
    const bool x87 =
        term.kind == Term::Kind::vector && term.where < offsetof(cpu::VectorState, xmm);
    return x87 ? 100ns : term.kind == Term::Kind::general ? 1ns : 3ns;
  };
  Duration all{};
  for (const Term& term : terms) all += cost_of(term);
  const auto runs = static_cast<std::uint32_t>(read_counter(space, kRuns));
  const auto long_runs = static_cast<std::uint32_t>(read_counter(space, kLongRuns));
  clear_counters(space);
  return {runs, runs * (4ns + (terms.empty() ? 0ns : cost_of(terms.front()))) + long_runs * all};
}

Probe make_probe(x86::Decoder& decoder, const ProbeSpace& space, const Site& site,
                 std::span<const Term> terms) {
  x86::Emitter out = space.emitter();
  Probe probe{.entry = out.here()};

  // Nearly every run fails the first term, so that way out is a straight line.
  out.mov(space.data() + kSavedRcx, Gpr::rcx);
  emit_count(out, space, kRuns);
  if (terms.empty()) {
    out.mov(Gpr::rcx, 0);
  } else {
    emit_difference(out, space, terms.front());
  }
  const auto first_holds = out.jrcxz();
  const VirtualAddress miss = out.here();
  out.mov(Gpr::rcx, space.data() + kSavedRcx);
  probe.resume = out.here();
  emit_displaced(out, decoder, site);
  out.bind(first_holds);

  emit_count(out, space, kLongRuns);
  for (const Term& term : terms.subspan(terms.empty() ? 0 : 1)) {
    emit_difference(out, space, term);
    const auto holds = out.jrcxz();
    out.jmp(miss);
    out.bind(holds);
  }
  out.mov(Gpr::rcx, space.data() + kSavedRcx);
  out.mov(space.trap(0), Gpr::rax);

  if (site.inside_string) {
    probe.string = out.here();
    out.relocate(decoder.decode(site.code, site.address).value());
    out.mov(space.trap(1), Gpr::rax);
  }
  probe.code = out.code();
  return probe;
}

}  // namespace twinvm
