#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platforms/pc/loader/kernel.h"

struct Elf;

namespace twinvm::pc {

struct ElfSymbol {
  std::string name;
  VirtualAddress address;
  bool function = false;
  std::uint64_t size = 0;  ///< Zero if unknown.
};

/// A statically linked x86 executable, of 32 or 64 bits. Its bytes must outlive it. Every function
/// throws an Error if the file is truncated or makes no sense.
class ElfFile {
 public:
  struct Section {
    std::string_view name;
    VirtualAddress address;
    ByteView bytes;
    bool executable = false;
  };

  static bool recognises(ByteView file);
  explicit ElfFile(ByteView file);

  bool is_64_bit() const;
  VirtualAddress entry() const { return entry_; }

  /// What follows its table of sections.
  ByteView appendix() const { return appendix_; }
  std::vector<Segment> segments() const;
  std::vector<ElfSymbol> symbols() const;

  /// Those that are loaded from the file.
  const std::vector<Section>& sections() const { return sections_; }
  std::optional<Section> section(std::string_view name) const;

 private:
  ByteView part(std::uint64_t offset, std::uint64_t size) const;
  void read_sections();

  ByteView file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  VirtualAddress entry_;
  ByteView appendix_;
  std::vector<Section> sections_;
};

}  // namespace twinvm::pc
