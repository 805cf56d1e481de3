#include "platforms/pc/loader/elf_file.h"

#include <gelf.h>

#include <algorithm>

#include "base/error.h"

namespace twinvm::pc {
namespace {

/// No x86 processor has wider physical addresses.
constexpr std::uint64_t kPhysicalLimit = 1ULL << 52;

[[noreturn]] void fail_damaged() { fail("the ELF file is truncated or damaged"); }

Elf* open_elf(ByteView file) {
  ::elf_version(EV_CURRENT);
  // libelf only reads through this pointer.
  return ::elf_memory(const_cast<char*>(text_of(file).data()), file.size());
}

void for_each_section(Elf* elf, auto&& visit) {
  for (Elf_Scn* section = nullptr; (section = ::elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (::gelf_getshdr(section, &header) == nullptr) fail_damaged();
    visit(section, header);
  }
}

}  // namespace

bool ElfFile::recognises(ByteView file) { return text_of(file).starts_with(ELFMAG); }

ElfFile::ElfFile(ByteView file) : file_(file), elf_(open_elf(file), ::elf_end) {
  GElf_Ehdr header;
  if (!elf_ || ::gelf_getehdr(elf_.get(), &header) == nullptr) fail_damaged();
  if (header.e_machine != EM_X86_64 && header.e_machine != EM_386) {
    fail("this is for another architecture than x86 (ELF machine {})", header.e_machine);
  }
  if (header.e_type != ET_EXEC) {
    fail("not a kernel, which is linked at a fixed address; for a program, use `twinvm exec`");
  }
  part(header.e_phoff, std::uint64_t{header.e_phnum} * header.e_phentsize);
  const ByteView table = part(header.e_shoff, std::uint64_t{header.e_shnum} * header.e_shentsize);
  appendix_ = file.subspan(header.e_shoff + table.size());
  entry_ = VirtualAddress{header.e_entry};
  read_sections();
}

bool ElfFile::is_64_bit() const { return ::gelf_getclass(elf_.get()) == ELFCLASS64; }

ByteView ElfFile::part(std::uint64_t offset, std::uint64_t size) const {
  if (!fits(offset, size, file_.size())) fail_damaged();
  return file_.subspan(offset, size);
}

void ElfFile::read_sections() {
  std::size_t names = 0;
  if (::elf_getshdrstrndx(elf_.get(), &names) != 0) fail_damaged();
  for_each_section(elf_.get(), [&](Elf_Scn*, const GElf_Shdr& header) {
    const char* name = ::elf_strptr(elf_.get(), names, header.sh_name);
    if (name == nullptr || header.sh_type == SHT_NOBITS || (header.sh_flags & SHF_ALLOC) == 0)
      return;
    sections_.push_back({name, VirtualAddress{header.sh_addr},
                         part(header.sh_offset, header.sh_size),
                         (header.sh_flags & SHF_EXECINSTR) != 0});
  });
}

std::optional<ElfFile::Section> ElfFile::section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() ? std::nullopt : std::optional{*found};
}

std::vector<Segment> ElfFile::segments() const {
  std::vector<Segment> segments;
  GElf_Phdr header;
  for (int i = 0; ::gelf_getphdr(elf_.get(), i, &header) != nullptr; ++i) {
    if (header.p_type == PT_INTERP) fail("not a kernel but a Linux program; use `twinvm exec`");
    if (header.p_type != PT_LOAD || header.p_memsz == 0) continue;
    if (header.p_filesz > header.p_memsz) fail_damaged();
    if (!fits(header.p_paddr, header.p_memsz, kPhysicalLimit)) {
      fail("a segment asks for the physical address {:#x}, which cannot exist", header.p_paddr);
    }
    segments.push_back({.address = PhysicalAddress{header.p_paddr},
                        .bytes = copy_of(part(header.p_offset, header.p_filesz)),
                        .size = header.p_memsz,
                        .linked = VirtualAddress{header.p_vaddr}});
  }
  if (segments.empty()) fail("the ELF file has nothing to load");
  return segments;
}

std::vector<ElfSymbol> ElfFile::symbols() const {
  std::vector<ElfSymbol> symbols;
  for_each_section(elf_.get(), [&](Elf_Scn* section, const GElf_Shdr& header) {
    if (header.sh_type != SHT_SYMTAB) return;
    Elf_Data* table = ::elf_getdata(section, nullptr);
    GElf_Sym entry;
    for (int i = 0; ::gelf_getsym(table, i, &entry) != nullptr; ++i) {
      const char* name = ::elf_strptr(elf_.get(), header.sh_link, entry.st_name);
      const unsigned type = GELF_ST_TYPE(entry.st_info);
      if (name == nullptr || *name == '\0' || entry.st_shndx == SHN_UNDEF || type == STT_FILE)
        continue;
      symbols.push_back({name, VirtualAddress{entry.st_value}, type == STT_FUNC, entry.st_size});
    }
  });
  return symbols;
}

}  // namespace twinvm::pc
