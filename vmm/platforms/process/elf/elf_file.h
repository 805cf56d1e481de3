#pragma once

#include <elf.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace twinvm::process {

/// Returns `size` bytes of a file from an offset, or fewer where the file ends.
using Reader = std::function<Bytes(std::uint64_t offset, std::uint64_t size)>;

/// A 64-bit ELF file. It is read in small parts, because a file can be far larger than the log that
/// every byte passes through, and libelf can only read a descriptor or a whole image. The file may
/// hold anything: a table that is cut short just has fewer entries.
class ElfFile {
 public:
  /// Nothing, unless the file starts with a whole 64-bit ELF header.
  static std::optional<ElfFile> open(Reader reader);

  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Elf64_Phdr>& segments() const { return segments_; }
  const Elf64_Phdr* segment(Elf64_Word type) const;

  /// Between positions in the file and addresses before relocation.
  std::optional<std::uint64_t> address_of(std::uint64_t offset, Elf64_Word flags = 0) const;
  Bytes read_address(std::uint64_t address, std::uint64_t size) const;
  Bytes read(std::uint64_t offset, std::uint64_t size) const { return reader_(offset, size); }

  std::optional<Elf64_Shdr> section(std::string_view name) const;

  /// The addresses of the functions in symbol tables of at most `largest_table` bytes.
  std::vector<std::uint64_t> function_symbols(std::uint64_t largest_table) const;
  /// A global symbol goes before a static one of the same name, as a linked library may have.
  std::optional<std::uint64_t> symbol(std::string_view name) const;

 private:
  ElfFile(Reader reader, const Elf64_Ehdr& header);

  template <class Entry>
  std::vector<Entry> table(std::uint64_t offset, std::uint64_t size) const;
  std::vector<Elf64_Shdr> sections() const;

  Reader reader_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Phdr> segments_;
};

}  // namespace twinvm::process
