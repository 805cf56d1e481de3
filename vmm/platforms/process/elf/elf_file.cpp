#include "platforms/process/elf/elf_file.h"

#include <algorithm>

namespace twinvm::process {
namespace {

std::string_view string_at(ByteView strings, std::size_t offset) {
  const std::string_view rest = text_of(strings).substr(std::min(offset, strings.size()));
  return rest.substr(0, rest.find('\0'));
}

bool holds_symbols(const Elf64_Shdr& section) {
  return section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM;
}

}  // namespace

template <class Entry>
std::vector<Entry> ElfFile::table(std::uint64_t offset, std::uint64_t size) const {
  const Bytes bytes = read(offset, size);
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  for (std::size_t i = 0; i < entries.size(); ++i)
    entries[i] = load<Entry>(bytes, i * sizeof(Entry));
  return entries;
}

std::optional<ElfFile> ElfFile::open(Reader reader) {
  const Bytes start = reader(0, sizeof(Elf64_Ehdr));
  if (start.size() < sizeof(Elf64_Ehdr) || !text_of(start).starts_with(ELFMAG) ||
      start[EI_CLASS] != ELFCLASS64) {
    return std::nullopt;
  }
  return ElfFile{std::move(reader), load<Elf64_Ehdr>(start)};
}

ElfFile::ElfFile(Reader reader, const Elf64_Ehdr& header)
    : reader_(std::move(reader)),
      header_(header),
      segments_(table<Elf64_Phdr>(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr))) {}

const Elf64_Phdr* ElfFile::segment(Elf64_Word type) const {
  const auto found = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
  return found == segments_.end() ? nullptr : &*found;
}

std::optional<std::uint64_t> ElfFile::address_of(std::uint64_t offset, Elf64_Word flags) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & flags) == flags &&
        offset - segment.p_offset < segment.p_filesz) {
      return segment.p_vaddr + (offset - segment.p_offset);
    }
  }
  return std::nullopt;
}

Bytes ElfFile::read_address(std::uint64_t address, std::uint64_t size) const {
  for (const Elf64_Phdr& segment : segments_) {
    const std::uint64_t inside = address - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && inside < segment.p_filesz) {
      return read(segment.p_offset + inside, std::min(size, segment.p_filesz - inside));
    }
  }
  return {};
}

std::vector<Elf64_Shdr> ElfFile::sections() const {
  return table<Elf64_Shdr>(header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr));
}

std::optional<Elf64_Shdr> ElfFile::section(std::string_view name) const {
  const std::vector<Elf64_Shdr> all = sections();
  if (header_.e_shstrndx >= all.size()) return std::nullopt;
  const Bytes names = read(all[header_.e_shstrndx].sh_offset, all[header_.e_shstrndx].sh_size);
  for (const Elf64_Shdr& section : all) {
    if (string_at(names, section.sh_name) == name) return section;
  }
  return std::nullopt;
}

std::vector<std::uint64_t> ElfFile::function_symbols(std::uint64_t largest_table) const {
  std::vector<std::uint64_t> addresses;
  for (const Elf64_Shdr& section : sections()) {
    if (!holds_symbols(section) || section.sh_size > largest_table) continue;
    for (const Elf64_Sym& entry : table<Elf64_Sym>(section.sh_offset, section.sh_size)) {
      const int type = ELF64_ST_TYPE(entry.st_info);
      if ((type == STT_FUNC || type == STT_GNU_IFUNC) && entry.st_shndx != SHN_UNDEF) {
        addresses.push_back(entry.st_value);
      }
    }
  }
  return addresses;
}

std::optional<std::uint64_t> ElfFile::symbol(std::string_view name) const {
  std::optional<std::uint64_t> local;
  const std::vector<Elf64_Shdr> all = sections();
  for (const Elf64_Shdr& section : all) {
    if (!holds_symbols(section) || section.sh_link >= all.size()) continue;
    const Bytes names = read(all[section.sh_link].sh_offset, all[section.sh_link].sh_size);
    for (const Elf64_Sym& entry : table<Elf64_Sym>(section.sh_offset, section.sh_size)) {
      const bool has_address = entry.st_shndx != SHN_UNDEF && entry.st_shndx != SHN_ABS &&
                               ELF64_ST_TYPE(entry.st_info) != STT_TLS;
      if (!has_address || string_at(names, entry.st_name) != name) continue;
      if (ELF64_ST_BIND(entry.st_info) != STB_LOCAL) return entry.st_value;
      local = local.value_or(entry.st_value);
    }
  }
  return local;
}

}  // namespace twinvm::process
