#include "platforms/pc/probe_window.h"

#include <asm/processor-flags.h>

#include <algorithm>

#include "backends/x86/paging.h"
#include "engine/replica/virtual_memory.h"
#include "platforms/pc/memory_map.h"

namespace twinvm::pc {
namespace {

using namespace x86::paging;

constexpr std::uint64_t kDirectorySpan = span_of(kDirectoryLevel + 1);

/// The middle of the longest run of empty entries.
std::optional<unsigned> loneliest_entry(ByteView directory) {
  std::optional<unsigned> best;
  for (unsigned index = 0, run = 0, longest = 0; index < kEntries; ++index) {
    run = load<Entry>(directory, index * sizeof(Entry)) == 0 ? run + 1 : 0;
    if (run <= longest) continue;
    longest = run;
    best = index - run / 2;
  }
  return best;
}

/// Whether the tables above the directory let the probe run, and leave no trace of it.
bool leads_freely_to_directory(const GuestMemory& memory, const VirtualMemory& view,
                               VirtualAddress address, bool user) {
  const Entry needed = kPresent | kWritable | kAccessed | (user ? kUser : 0);
  for (unsigned level = kRootLevel; level > kDirectoryLevel; --level) {
    const auto at = view.entry_address(address, level);
    if (!at || (load<Entry>(memory.view(*at, sizeof(Entry))) & (needed | kNoExecute)) != needed) {
      return false;
    }
  }
  return true;
}

bool is_flat(const cpu::Segment& segment) {
  return segment.unusable == 0 && segment.base == 0 && segment.limit == ~0U;
}

}  // namespace

std::optional<ProbeWindow> find_probe_window(const GuestMemory& memory,
                                             const cpu::SpecialRegisters& special,
                                             VirtualAddress site) {
  const bool wide = special.cs.l != 0;
  if (!wide && (special.cs.db == 0 || !is_flat(special.cs) || !is_flat(special.ds)))
    return std::nullopt;
  const auto width = wide ? x86::CodeWidth::bits64 : x86::CodeWidth::bits32;
  if ((special.cr0 & X86_CR0_PG) == 0) {
    // The probe's pages can be reached where they are.
    if (memory.probe_table() >= kHoleEnd) return std::nullopt;
    return ProbeWindow{VirtualAddress{memory.probe_table().value}, std::nullopt, width};
  }

  const VirtualMemory view{memory, special};
  const VirtualAddress own{round_down(site.value, kDirectorySpan)};
  for (const VirtualAddress start : {own, own - kDirectorySpan, own + kDirectorySpan}) {
    if (!wide && start.value >= kHoleEnd.value) continue;
    const auto directory = view.entry_address(start, kDirectoryLevel);
    if (!directory || !leads_freely_to_directory(memory, view, start, special.ss.dpl != 0))
      continue;
    if (const auto index = loneliest_entry(memory.view(*directory, kPageSize))) {
      return ProbeWindow{start + *index * span_of(kDirectoryLevel),
                         *directory + *index * sizeof(Entry), width};
    }
  }
  return std::nullopt;
}

bool is_within(std::span<const CodeRange> functions, const GuestMemory& memory,
               const cpu::Vcpu& vcpu) {
  constexpr std::size_t kDeepestCalls = 2 * kKiB;
  if (functions.empty() || vcpu.special().ss.dpl != 0) return false;
  const VirtualAddress top{round_down(vcpu.regs().rsp, sizeof(VirtualAddress))};
  auto places =
      load_all<VirtualAddress>(VirtualMemory{memory, vcpu.special()}.read(top, kDeepestCalls));
  places.emplace_back(vcpu.regs().rip);
  return std::ranges::any_of(functions, [&](const CodeRange& function) {
    return std::ranges::any_of(places,
                               [&](VirtualAddress place) { return function.contains(place); });
  });
}

}  // namespace twinvm::pc
