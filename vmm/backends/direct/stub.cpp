#include "backends/direct/stub.h"

#include <elf.h>

extern "C" const std::uint8_t twinvm_stub_start[];
extern "C" const std::uint8_t twinvm_stub_handler[];
extern "C" const std::uint8_t twinvm_stub_end[];

namespace twinvm::direct {

void Stub::write_program() {
  constexpr std::uint64_t kLoadedAt = 256 * kMiB;
  const std::array segments{Elf64_Phdr{.p_type = PT_LOAD,
                                       .p_flags = PF_R | PF_X,
                                       .p_vaddr = kLoadedAt,
                                       .p_filesz = kPageSize,
                                       .p_memsz = kPageSize,
                                       .p_align = kPageSize},
                            Elf64_Phdr{.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W}};
  store(program, 0,
        Elf64_Ehdr{
            .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
            .e_type = ET_EXEC,
            .e_machine = EM_X86_64,
            .e_version = EV_CURRENT,
            .e_entry = kLoadedAt + STUB_CODE_OFFSET,
            .e_phoff = sizeof(Elf64_Ehdr),
            .e_ehsize = sizeof(Elf64_Ehdr),
            .e_phentsize = sizeof(Elf64_Phdr),
            .e_phnum = segments.size()});
  store(program, sizeof(Elf64_Ehdr), segments);
  copy_bytes({twinvm_stub_start, twinvm_stub_end}, ByteSpan{program}.subspan(STUB_CODE_OFFSET));
}

std::uint64_t Stub::signal_handler() {
  return kStub.value + STUB_CODE_OFFSET + (twinvm_stub_handler - twinvm_stub_start);
}

}  // namespace twinvm::direct
