#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "backends/x86/decoder.h"
#include "engine/rendezvous/target.h"
#include "engine/replica/virtual_memory.h"

namespace twinvm {

/// How sure it is that a jump at a site changes nothing. Each is used only when the ones before it
/// are not reached, as in a tight loop of short instructions.
enum class Grade {
  plain,     ///< One instruction that cannot fault, so that even the leader may run it displaced.
  single,    ///< One instruction. Nothing branches into the middle of that.
  several,   ///< Nothing nearby even looks like a branch into their middle.
  doubtful,  ///< No branch that is known leads into their middle.
};

struct Candidate {
  Site site;
  Grade grade = Grade::plain;
  bool starts_with_access = false;  ///< Its first instruction touches memory.
};

/// Finds sites by following control flow from where a processor is, so it decodes only real code.
class Survey {
 public:
  /// `entries` are addresses at which execution is known to begin or resume.
  Survey(x86::Decoder& decoder, const VirtualMemory& memory, const ProbeWindow& window,
         std::set<VirtualAddress> entries);

  /// Which of two sites that overlap is kept. The better one may lie just outside a tight loop.
  enum class Preference { better, nearer };

  /// Sites that do not overlap, from at most `reach` instructions.
  std::vector<Candidate> explore(VirtualAddress from, std::size_t reach, Grade worst,
                                 Preference preference);

  std::optional<Candidate> consider(VirtualAddress address);
  std::optional<x86::Instruction> decode(VirtualAddress address);

  /// At most `reach` instructions, the nearest first.
  std::vector<x86::Instruction> walk(VirtualAddress from, std::size_t reach);

 private:
  bool seems_entered(const Site& site) const;
  bool in_reach(const Site& site);

  x86::Decoder& decoder_;
  const VirtualMemory& memory_;
  ProbeWindow window_;
  std::set<VirtualAddress> entries_;
};

bool overlap(const Site& a, const Site& b);

/// Where the instructions that a processor is about to run seem to read code as data, as a
/// program does that checks itself. They would see a probe's jump there. No x86 page can be run but
/// not read, so this has to go by where their addresses point.
std::optional<VirtualAddress> code_read_by(std::span<const x86::Instruction> ahead,
                                           cpu::Registers regs, const VirtualMemory& memory);

}  // namespace twinvm
