#include "platforms/pc/loader/kernel.h"

#include <algorithm>

#include "base/error.h"
#include "platforms/pc/loader/bz_image.h"
#include "platforms/pc/loader/elf_file.h"
#include "platforms/pc/loader/kallsyms.h"
#include "platforms/pc/loader/multiboot.h"
#include "platforms/pc/loader/rewrite.h"

namespace twinvm::pc {
namespace {

bool is_linux(const ElfFile& elf) {
  const auto constants = elf.section(".rodata");
  return elf.section(".init.text") && constants &&
         text_of(constants->bytes).find("Linux version ") != std::string_view::npos;
}

/// Keeps a kernel's .bss and scratch space out of the cache.
void trim_zeros(Segment& segment) {
  segment.bytes.resize(text_of(segment.bytes).find_last_not_of('\0') + 1);
}

Kernel assemble(Protocol protocol, std::vector<Segment> segments, VirtualAddress entry,
                std::span<const ElfSymbol> symbols) {
  Kernel kernel{.protocol = protocol, .segments = std::move(segments), .entry = entry};

  for (const ElfSymbol& symbol : symbols) kernel.symbols.add(symbol.name, symbol.address);
  kernel.landmarks.table_walkers = kernel.symbols.functions("ptdump_walk_pgd");
  return kernel;
}

/// An entry point as a physical address, for a kernel that starts with nothing else mapped.
VirtualAddress physical_entry(std::span<const Segment> segments, VirtualAddress entry) {
  for (const Segment& segment : segments) {
    if (entry - segment.linked < segment.size) {
      return VirtualAddress{segment.address.value + (entry - segment.linked)};
    }
  }
  return entry;
}

void add_landmarks_of_linux(const SymbolTable& symbols, Landmarks& landmarks) {
  const auto between = [&](std::string_view first, std::string_view last) {
    const auto start = symbols.find(first), end = symbols.find(last);
    return start && end ? std::optional{CodeRange{*start, *end}} : std::nullopt;
  };
  landmarks.after_console_write = symbols.find("mutex_unlock");
  landmarks.lasting_code = between("_stext", "_etext");
  landmarks.entry_code = between("__entry_text_start", "__entry_text_end").value_or(CodeRange{});
}

Kernel prepare_linux(const ElfFile& elf, ByteView relocations = {}) {
  std::vector<ElfSymbol> symbols = elf.symbols();
  if (symbols.empty()) symbols = read_kallsyms(elf.section(".rodata")->bytes);
  if (symbols.empty() && !elf.section(".orc_unwind_ip")) {
    fail("this Linux has no symbols, kallsyms or ORC tables, so its code cannot be told from data");
  }
  std::vector<Segment> segments = elf.segments();

  const VirtualAddress entry = physical_entry(segments, elf.entry());
  Kernel kernel = assemble(Protocol::linux64, std::move(segments), entry, symbols);
  add_landmarks_of_linux(kernel.symbols, kernel.landmarks);
  kernel.relocations = read_relocations(relocations, kernel.segments.front().address, kernel.end());
  rewrite_linux(kernel, elf, symbols);
  return kernel;
}

Kernel prepare_multiboot(ByteView file, const MultibootHeader& header) {
  std::vector<Segment> segments;
  std::vector<ElfSymbol> symbols;
  VirtualAddress entry;
  if (header.flat) {
    segments = {*header.flat};
    entry = header.flat_entry;
    if (ElfFile::recognises(file)) symbols = ElfFile{file}.symbols();
  } else {
    if (!ElfFile::recognises(file)) fail("a Multiboot image must be ELF or give its addresses");
    const ElfFile elf{file};
    segments = elf.segments();
    symbols = elf.symbols();
    entry = elf.entry();
  }
  rewrite_bare_metal(segments, entry, x86::CodeWidth::bits32, symbols);
  entry = physical_entry(segments, entry);
  return assemble(Protocol::multiboot, std::move(segments), entry, symbols);
}

Kernel prepare_elf(const ElfFile& elf) {
  if (!elf.is_64_bit()) fail("a 32-bit kernel needs a Multiboot header, and this has none");
  if (is_linux(elf)) return prepare_linux(elf);
  const std::vector<ElfSymbol> symbols = elf.symbols();
  std::vector<Segment> segments = elf.segments();
  rewrite_bare_metal(segments, elf.entry(), x86::CodeWidth::bits64, symbols);
  return assemble(Protocol::elf64, std::move(segments), elf.entry(), symbols);
}

Kernel prepare_bz_image(ByteView file) {
  const BzImage image = unpack_bz_image(file);
  if (!ElfFile::recognises(image.vmlinux)) fail("this bzImage does not hold a Linux kernel");
  const ElfFile elf{image.vmlinux};
  if (!is_linux(elf)) fail("this bzImage does not hold a Linux kernel");
  Kernel kernel = prepare_linux(elf, elf.appendix());
  kernel.setup_header = image.setup_header;
  return kernel;
}

Kernel prepare_any(ByteView file) {
  if (is_bz_image(file)) return prepare_bz_image(file);
  if (const auto header = find_multiboot_header(file)) return prepare_multiboot(file, *header);
  if (ElfFile::recognises(file)) return prepare_elf(ElfFile{file});
  fail("not a kernel: expected an x86-64 bzImage, vmlinux, ELF executable or Multiboot image");
}

}  // namespace

void SymbolTable::add(std::string_view name, VirtualAddress address) {
  if (name.find('\n') != std::string_view::npos) return;
  (names_ += name) += '\n';
  addresses_.push_back(address.value);
}

std::optional<VirtualAddress> SymbolTable::find(std::string_view name) const {
  const std::size_t at = names_.find(fmt::format("\n{}\n", name));
  if (at == std::string::npos) return std::nullopt;
  return address_at(at);
}

/// Of the name that follows the newline at this position.
VirtualAddress SymbolTable::address_at(std::size_t position) const {
  const std::string_view before = std::string_view{names_}.substr(0, position);
  return VirtualAddress{addresses_.at(std::ranges::count(before, '\n'))};
}

std::vector<CodeRange> SymbolTable::functions(std::string_view prefix) const {
  std::vector<CodeRange> ranges;
  const std::string key = fmt::format("\n{}", prefix);
  for (auto at = names_.find(key); at != std::string::npos; at = names_.find(key, at + 1)) {
    CodeRange range{address_at(at), address_at(at) + kPageSize};
    for (const std::uint64_t address : addresses_) {
      if (address > range.start.value) range.end = std::min(range.end, VirtualAddress{address});
    }
    ranges.push_back(range);
  }
  return ranges;
}

std::vector<Symbol> SymbolTable::all() const {
  std::vector<Symbol> symbols;
  for (std::size_t start = 1; const std::uint64_t address : addresses_) {
    const std::size_t end = names_.find('\n', start);
    symbols.push_back({names_.substr(start, end - start), VirtualAddress{address}});
    start = end + 1;
  }
  return symbols;
}

PhysicalAddress Kernel::end() const {
  PhysicalAddress highest;
  for (const Segment& segment : segments)
    highest = std::max(highest, segment.address + segment.size);
  return highest;
}

Kernel prepare_kernel(ByteView file) {
  if (file.empty()) fail("the file is empty");
  try {
    Kernel kernel = prepare_any(file);
    std::ranges::for_each(kernel.segments, trim_zeros);
    return kernel;
  } catch (const std::out_of_range&) {
    fail("the kernel is truncated or damaged: a part of it is shorter than its format requires");
  }
}

}  // namespace twinvm::pc
