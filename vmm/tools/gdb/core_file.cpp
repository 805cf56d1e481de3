#include "tools/gdb/core_file.h"

#include <elf.h>
#include <sys/procfs.h>

#include <csignal>
#include <map>

#include "base/error.h"
#include "engine/replica/virtual_memory.h"
#include "tools/gdb/inferior.h"

namespace twinvm::gdb {
namespace {

void add_bytes(Bytes& to, ByteView more, std::size_t alignment = 1) {
  to.insert(to.end(), more.begin(), more.end());
  to.resize(round_up(to.size(), alignment));
}

void add_note(Bytes& notes, Elf64_Word type, ByteView contents) {
  const std::string owner = std::string{type == NT_X86_XSTATE ? "LINUX" : "CORE"} + '\0';
  add_bytes(notes, bytes_of(Elf64_Nhdr{static_cast<Elf64_Word>(owner.size()),
                                       static_cast<Elf64_Word>(contents.size()), type}));
  add_bytes(notes, bytes_of_text(owner), sizeof(Elf64_Word));
  add_bytes(notes, contents, sizeof(Elf64_Word));
}

elf_prstatus status_of(ThreadId thread, const Registers& registers) {
  const cpu::Registers& r = registers.general;
  const cpu::SpecialRegisters& s = registers.special;
  const user_regs_struct user{.r15 = r.r15,
                              .r14 = r.r14,
                              .r13 = r.r13,
                              .r12 = r.r12,
                              .rbp = r.rbp,
                              .rbx = r.rbx,
                              .r11 = r.r11,
                              .r10 = r.r10,
                              .r9 = r.r9,
                              .r8 = r.r8,
                              .rax = r.rax,
                              .rcx = r.rcx,
                              .rdx = r.rdx,
                              .rsi = r.rsi,
                              .rdi = r.rdi,
                              .orig_rax = ~0ULL,
                              .rip = r.rip,
                              .cs = s.cs.selector,
                              .eflags = r.rflags,
                              .rsp = r.rsp,
                              .ss = s.ss.selector,
                              .fs_base = s.fs.base,
                              .gs_base = s.gs.base};
  elf_prstatus status{.pr_cursig = SIGBUS, .pr_pid = static_cast<pid_t>(thread), .pr_fpvalid = 1};
  store(writable_bytes_of(status.pr_reg), 0, user);
  return status;
}

/// gdb looks for XCR0 in the first of the bytes that XSAVE leaves to software.
Bytes extended_state(cpu::VectorState state, const cpu::Cpuid& processor) {
  constexpr std::size_t kXcr0Offset = 464;
  const auto layout = cpu::XsaveLayout::of_intel(processor.xsave_components());
  state.in_use = layout.bits();
  Bytes area = layout.pack(state);
  store(area, kXcr0Offset, layout.bits());
  return area;
}

/// Says which files are mapped where, so that gdb finds a program's libraries.
Bytes mapped_files(const std::vector<Area>& areas) {
  std::vector<std::uint64_t> words{0, kPageSize};
  std::string names;
  for (const Area& area : areas) {
    if (!area.name.starts_with('/')) continue;
    ++words[0];
    words.insert(words.end(),
                 {area.start.value, area.start.value + area.size, area.offset / kPageSize});
    names += area.name + '\0';
  }
  Bytes bytes = copy_all(words);
  add_bytes(bytes, bytes_of_text(names));
  return bytes;
}

elf_prpsinfo name_of(const Occupant& process) {
  elf_prpsinfo info{.pr_pid = static_cast<int>(process.id)};
  process.program.copy(info.pr_fname, sizeof info.pr_fname - 1);
  process.program.copy(info.pr_psargs, sizeof info.pr_psargs - 1);
  return info;
}

Bytes notes_on(Replica& replica, const Guest& guest, const Inferior& inferior) {
  Bytes notes;
  for (const Inferior::Thread& thread : inferior.threads()) {
    const Registers registers = inferior.registers(thread.id);
    add_note(notes, NT_PRSTATUS, bytes_of(status_of(thread.id, registers)));
    add_note(notes, NT_FPREGSET, bytes_of(registers.vector).first(sizeof(elf_fpregset_t)));
    if ((inferior.processor().xsave_components() & cpu::VectorState::kAvx) != 0) {
      add_note(notes, NT_X86_XSTATE, extended_state(registers.vector, inferior.processor()));
    }
  }
  if (guest.booted()) return notes;
  add_note(notes, NT_PRPSINFO, bytes_of(name_of(inferior.process().value())));
  add_note(notes, NT_AUXV, inferior.auxiliary_vector());
  add_note(notes, NT_FILE,
           mapped_files(guest.areas(replica.platform(), replica.turn().value_or(0))));
  return notes;
}

/// What the page tables map, with physical addresses for offsets.
std::vector<Elf64_Phdr> segments_of(Replica& replica, const Inferior& inferior) {
  // Linux maps a few small pages tens of thousands of times.
  constexpr unsigned kMostAliases = 8;
  const GuestMemory& memory = replica.memory();
  cpu::SpecialRegisters special = replica.last_vcpu().special();
  if (const auto root = inferior.root()) special.cr3 = root->value;
  std::vector<Elf64_Phdr> segments;
  std::map<PhysicalAddress, unsigned> aliases;
  VirtualMemory{memory, special}.for_each_region([&](const VirtualMemory::Region& region) {
    if ((!inferior.booted() && !region.user) || !memory.contains(region.frame, region.size) ||
        ++aliases[region.frame] > kMostAliases) {
      return;
    }
    const Elf64_Word flags = PF_R | (region.writable ? PF_W : 0) | (region.executable ? PF_X : 0);
    if (Elf64_Phdr* last = segments.empty() ? nullptr : &segments.back();
        last != nullptr && last->p_flags == flags &&
        last->p_vaddr + last->p_memsz == region.start.value &&
        last->p_paddr + last->p_memsz == region.frame.value) {
      last->p_filesz = last->p_memsz += region.size;
    } else if (segments.size() < PN_XNUM - 2) {
      segments.push_back({PT_LOAD, flags, region.frame.value, region.start.value,
                          region.frame.value, region.size, region.size, kPageSize});
    }
  });
  return segments;
}

}  // namespace

void write_core(const Fd& file, Replica& replica, const Guest& guest) {
  constexpr std::string_view kWhat = "the core file";
  const auto inferior =
      inspect(replica, [](Handle, std::uint64_t, std::size_t) { return Bytes{}; });
  const Bytes notes = notes_on(replica, guest, *inferior);
  std::vector<Elf64_Phdr> segments = segments_of(replica, *inferior);
  const std::size_t notes_at = sizeof(Elf64_Ehdr) + (segments.size() + 1) * sizeof(Elf64_Phdr);
  const std::size_t ram_at = round_up(notes_at + notes.size(), kPageSize);
  for (Elf64_Phdr& segment : segments) segment.p_offset += ram_at;
  segments.insert(segments.begin(),
                  {.p_type = PT_NOTE, .p_offset = notes_at, .p_filesz = notes.size()});

  Bytes head = copy_of(bytes_of(Elf64_Ehdr{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_CORE,
      .e_machine = EM_X86_64,
      .e_version = EV_CURRENT,
      .e_phoff = sizeof(Elf64_Ehdr),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_phentsize = sizeof(Elf64_Phdr),
      .e_phnum = static_cast<Elf64_Half>(segments.size())}));
  add_bytes(head, copy_all(segments));
  add_bytes(head, notes);
  write_all(file.get(), head, kWhat);

  const GuestMemory& memory = replica.memory();
  const auto place_of = [&](PageNumber page) {
    return static_cast<off_t>(ram_at + page * kPageSize);
  };
  memory.used_pages().for_each([&](PageNumber page) {
    checked(::lseek(file.get(), place_of(page), SEEK_SET), kWhat);
    write_all(file.get(), memory.page(page), kWhat);
  });
  checked(::ftruncate(file.get(), place_of(memory.page_count())), kWhat);
}

}  // namespace twinvm::gdb
