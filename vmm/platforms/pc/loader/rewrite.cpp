#include "platforms/pc/loader/rewrite.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "backends/x86/emitter.h"
#include "backends/x86/unstable.h"
#include "platforms/pc/loader/clock_stubs.h"
#include "platforms/pc/loader/steadying.h"

namespace twinvm::pc {
namespace {

using x86::CodeWidth;
using x86::Flow;
using Findings = std::map<VirtualAddress, x86::UnstableInstruction>;

constexpr std::string_view kPause = "\xf3\x90";

/// Decodes code and collects the unstable instructions that it meets.
class Survey {
 public:
  Survey(std::span<Segment> segments, CodeWidth width) : segments_(segments) {
    decoder_.set_width(width);
  }

  /// Reads one instruction after another, up to `end` or to one that cannot be decoded.
  void sweep(VirtualAddress start, VirtualAddress end) {
    while (start < end) {
      const auto instruction = visit(start);
      if (!instruction) return;
      start = instruction->end();
    }
  }

  /// Reads all that direct jumps and calls lead to.
  void follow(VirtualAddress start) {
    for (std::vector pending{start}; !pending.empty();) {
      const VirtualAddress address = pending.back();
      pending.pop_back();
      const auto instruction = followed_.insert(address).second ? visit(address) : std::nullopt;
      if (!instruction) continue;
      if (instruction->target != VirtualAddress{}) pending.push_back(instruction->target);
      if (falls_through(*instruction)) pending.push_back(instruction->end());
    }
  }

  const Findings& findings() const { return findings_; }
  const std::set<VirtualAddress>& pauses() const { return pauses_; }

 private:
  std::optional<x86::Instruction> visit(VirtualAddress address) {
    const auto instruction = decoder_.decode(bytes_from(segments_, address), address);
    const auto unstable = instruction ? x86::decode_unstable(instruction->bytes()) : std::nullopt;
    // Every KVM that can run a kernel answers CPUID as it was told to.
    if (unstable && unstable->kind != x86::Unstable::cpuid) findings_[address] = *unstable;
    if (instruction && text_of(instruction->bytes()) == kPause) pauses_.insert(address);
    return instruction;
  }

  bool falls_through(const x86::Instruction& instruction) {
    if (instruction.flow == Flow::jump || instruction.flow == Flow::computed) return false;
    if (instruction.flow != Flow::unknown) return true;
    constexpr std::array kDeadEnds{"hlt",  "ud",   "int3",   "iret",
                                   "ljmp", "retf", "sysret", "sysexit"};
    const std::string text = decoder_.disassemble(instruction.bytes(), instruction.address);
    return std::ranges::none_of(kDeadEnds,
                                [&](const char* name) { return text.starts_with(name); });
  }

  std::span<Segment> segments_;
  x86::Decoder decoder_;
  std::set<VirtualAddress> followed_;
  Findings findings_;
  std::set<VirtualAddress> pauses_;
};

void plant_traps(std::span<Segment> segments, const Findings& findings) {
  for (const auto& [address, instruction] : findings) {
    copy_bytes(x86::encode_trap(instruction), bytes_from(segments, address));
  }
}

void plant_out(Kernel& kernel, VirtualAddress address, std::uint8_t port) {
  x86::Emitter exit{address};
  exit.out_al(port);
  copy_bytes(exit.code(), bytes_from(kernel.segments, address));
}

bool may_cover(const std::vector<Alternative>& alternatives, VirtualAddress address) {
  constexpr std::size_t kLongest = 255;
  const auto after = std::ranges::lower_bound(
      alternatives, address, {}, [](const Alternative& each) { return each.site.start; });
  return after != alternatives.begin() && address - std::prev(after)->site.start < kLongest;
}

std::vector<VirtualAddress> instruction_starts(const ElfFile& elf,
                                               std::span<const ElfSymbol> symbols) {
  const std::vector<Alternative> alternatives = read_alternatives(elf);
  std::vector<VirtualAddress> starts;
  std::ranges::transform(alternatives, std::back_inserter(starts), &Alternative::replacement);
  if (const auto orc = elf.section(".orc_unwind_ip"); orc && !alternatives.empty()) {
    // An unwind entry for a replacement can point into the middle of the instruction it replaces.
    std::ranges::copy_if(targets_in(*orc, sizeof(std::int32_t), 0), std::back_inserter(starts),
                         [&](VirtualAddress address) { return !may_cover(alternatives, address); });
  }
  for (const ElfSymbol& symbol : symbols) {
    if (symbol.function) starts.push_back(symbol.address);
  }
  for (const auto& section : elf.sections()) {
    if (section.executable) starts.push_back(section.address);
  }
  std::ranges::sort(starts);
  return starts;
}

}  // namespace

void rewrite_linux(Kernel& kernel, const ElfFile& elf, std::span<const ElfSymbol> symbols) {
  const std::vector<VirtualAddress> starts = instruction_starts(elf, symbols);
  Survey survey{kernel.segments, CodeWidth::bits64};
  for (const auto& section : elf.sections()) {
    if (!section.executable) continue;
    std::vector<std::size_t> offsets = x86::find_unstable_opcodes(section.bytes);
    const std::string_view text = text_of(section.bytes);
    for (auto at = text.find(kPause); at != std::string_view::npos; at = text.find(kPause, at + 1))
      offsets.push_back(at);
    for (const std::size_t offset : offsets) {
      const VirtualAddress candidate = section.address + offset;
      survey.sweep(*std::prev(std::ranges::upper_bound(starts, candidate)), candidate + 1);
    }
  }
  plant_traps(kernel.segments, survey.findings());
  kernel.pauses = {survey.pauses().begin(), survey.pauses().end()};

  LinuxText text{kernel, elf, symbols};
  std::vector<VirtualAddress> readings;
  for (const auto& [address, instruction] : survey.findings()) {
    if (instruction.kind != x86::Unstable::rdtsc) continue;
    const auto function = text.function_at(address);
    if (function && function->name == "kaslr_get_random_long") {
      plant_out(kernel, address, x86::kDicePort);
    } else {
      readings.push_back(address);
    }
  }
  keep_pages_accessed(text);
  kernel.landmarks.after_xsave = find_xsaves(text);
  plant_clock_stubs(text, readings);
}

void rewrite_pauses(Kernel& kernel) {
  for (const VirtualAddress address : kernel.pauses) plant_out(kernel, address, x86::kPausePort);
}

void rewrite_bare_metal(std::span<Segment> segments, VirtualAddress entry, CodeWidth width_at_entry,
                        std::span<const ElfSymbol> symbols) {
  const auto survey_functions = [&](CodeWidth width) {
    Survey survey{segments, width};
    for (const ElfSymbol& symbol : symbols) {
      if (!symbol.function) continue;
      survey.follow(symbol.address);
      survey.sweep(symbol.address, symbol.address + symbol.size);
    }
    return survey.findings();
  };
  Findings findings = survey_functions(CodeWidth::bits64);
  if (width_at_entry == CodeWidth::bits32) {
    // Such a kernel may go on to 64 bits, and nothing says which functions are for which width.
    const Findings narrow = survey_functions(CodeWidth::bits32);
    std::erase_if(findings, [&](const auto& found) { return !narrow.contains(found.first); });
  }

  Survey from_entry{segments, width_at_entry};
  from_entry.follow(entry);
  findings.insert(from_entry.findings().begin(), from_entry.findings().end());
  plant_traps(segments, findings);
}

}  // namespace twinvm::pc
