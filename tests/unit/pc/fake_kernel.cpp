#include "unit/pc/fake_kernel.h"

#include <archive.h>
#include <archive_entry.h>
#include <asm/bootparam.h>
#include <elf.h>

#include <cstddef>

#include "base/address.h"

namespace twinvm::test {
namespace {

void append(Bytes& to, ByteView bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); }

Bytes compress(ByteView data, const std::string& filter) {
  Bytes packed(data.size() + kPageSize);
  std::size_t size = 0;
  archive* writer = ::archive_write_new();
  ::archive_write_add_filter_by_name(writer, filter.c_str());
  ::archive_write_set_format_raw(writer);
  ::archive_write_set_bytes_in_last_block(writer, 1);
  ::archive_write_open_memory(writer, packed.data(), packed.size(), &size);
  archive_entry* entry = ::archive_entry_new();
  ::archive_entry_set_filetype(entry, AE_IFREG);
  ::archive_write_header(writer, entry);
  ::archive_write_data(writer, data.data(), data.size());
  ::archive_entry_free(entry);
  ::archive_write_free(writer);
  packed.resize(size);
  return packed;
}

}  // namespace

FakeKernel FakeKernel::linux_with(Bytes text) {
  return {.sections = {{".text", std::move(text)},
                       {".init.text", {0xc3}},
                       {".rodata", copy_of(bytes_of_text("Linux version 0"))}},
          .functions = {{"startup_64"}},
          .linked = 0xffff'ffff'8100'0000};
}

Bytes FakeKernel::elf() const {
  Bytes file(kPageSize);
  std::string names(1, '\0');
  const auto name = [&](const std::string& text) {
    names += text + '\0';
    return static_cast<Elf64_Word>(names.size() - text.size() - 1);
  };

  std::vector<Elf64_Shdr> headers(1);
  for (const Section& section : sections) {
    const bool code = section.name.find("text") != std::string::npos;
    headers.push_back({.sh_name = name(section.name),
                       .sh_type = SHT_PROGBITS,
                       .sh_flags = code ? Elf64_Xword{SHF_ALLOC | SHF_EXECINSTR} : SHF_ALLOC,
                       .sh_addr = linked + file.size() - kPageSize,
                       .sh_offset = file.size(),
                       .sh_size = section.bytes.size()});
    append(file, section.bytes);
    file.resize(round_up(file.size(), kPageSize));
  }
  const std::size_t loaded = file.size() - kPageSize;

  const auto strings = static_cast<Elf64_Half>(headers.size() + 1);
  headers.push_back({.sh_type = SHT_SYMTAB,
                     .sh_offset = file.size(),
                     .sh_size = functions.size() * sizeof(Elf64_Sym),
                     .sh_link = strings,
                     .sh_entsize = sizeof(Elf64_Sym)});
  for (const Function& function : functions) {
    append(file, bytes_of(Elf64_Sym{.st_name = name(function.name),
                                    .st_info = STT_FUNC,
                                    .st_shndx = 1,
                                    .st_value = linked + function.offset,
                                    .st_size = function.size}));
  }
  headers.push_back({.sh_type = SHT_STRTAB, .sh_offset = file.size(), .sh_size = names.size()});
  append(file, bytes_of_text(names));
  file.resize(round_up(file.size(), alignof(Elf64_Shdr)));

  store(file, 0,
        Elf64_Ehdr{.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_EXEC,
                   .e_machine = EM_X86_64,
                   .e_version = EV_CURRENT,
                   .e_entry = linked,
                   .e_phoff = sizeof(Elf64_Ehdr),
                   .e_shoff = file.size(),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 1,
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = static_cast<Elf64_Half>(headers.size()),
                   .e_shstrndx = strings});
  store(file, sizeof(Elf64_Ehdr),
        Elf64_Phdr{.p_type = PT_LOAD,
                   .p_offset = kPageSize,
                   .p_vaddr = linked,
                   .p_paddr = physical,
                   .p_filesz = loaded,
                   .p_memsz = loaded});
  for (const Elf64_Shdr& header : headers) append(file, bytes_of(header));
  return file;
}

Bytes make_bz_image(ByteView vmlinux, const std::string& filter) {
  Bytes payload = compress(vmlinux, filter);
  if (filter != "gzip") append(payload, bytes_of(static_cast<std::uint32_t>(vmlinux.size())));

  setup_header header{};
  header.setup_sects = 1;
  header.jump = 0x6aeb;
  header.header = load<std::uint32_t>(bytes_of_text("HdrS"));
  header.version = 0x020f;
  header.xloadflags = XLF_KERNEL_64;
  header.payload_length = payload.size();
  Bytes file(1024);
  store(file, offsetof(boot_params, hdr), header);
  append(file, payload);
  return file;
}

}  // namespace twinvm::test
