#pragma once

#include <map>
#include <span>

#include "backends/x86/emitter.h"
#include "platforms/pc/loader/elf_file.h"

namespace twinvm::pc {

/// From a linked address to the end of its segment. Empty if it is in none.
ByteSpan bytes_from(std::span<Segment> segments, VirtualAddress address);

/// What the self-relative offset at `field` of each entry in a table points to.
std::vector<VirtualAddress> targets_in(const ElfFile::Section& table, std::size_t entry_size,
                                       std::size_t field);

/// Code that Linux copies over its own text at boot, depending on the processor.
struct Alternative {
  CodeRange site;
  VirtualAddress replacement;
};

/// In the order of their sites.
std::vector<Alternative> read_alternatives(const ElfFile& elf);

/// A Linux that is about to be changed, with room for code of ours in the padding of its text.
class LinuxText {
 public:
  struct Function {
    std::string_view name;
    CodeRange range;
  };

  /// All three must outlive it.
  LinuxText(Kernel& kernel, const ElfFile& elf, std::span<const ElfSymbol> symbols);

  Kernel& kernel() const { return kernel_; }
  const ElfFile& elf() const { return elf_; }
  ByteSpan at(VirtualAddress address) const { return bytes_from(kernel_.segments, address); }

  /// In the order of their addresses. Each is taken to reach to the next.
  const std::vector<Function>& functions() const { return functions_; }
  std::optional<Function> function_at(VirtualAddress address) const;

  /// As far as they can be decoded.
  std::vector<x86::Instruction> instructions(CodeRange range);

  /// Where the next stub will go, if there is room for one.
  std::optional<VirtualAddress> next_stub() const;
  void add_stub(const x86::Emitter& stub);

 private:
  Kernel& kernel_;
  const ElfFile& elf_;
  x86::Decoder decoder_;
  std::vector<Function> functions_;
  CodeRange room_;
};

}  // namespace twinvm::pc
