#include "platforms/process/elf/functions.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <set>

namespace twinvm::process {
namespace {

using Addresses = std::vector<std::uint64_t>;

/// Bounds what one mapping adds to the log.
constexpr std::uint64_t kLargestTable = 4 * kMiB;

/// Reads the search table in .eh_frame_hdr, in the one encoding that linkers use.
Addresses from_index(const ElfFile& file) {
  struct Header {
    std::uint8_t version, frames_encoding, count_encoding, table_encoding;
    std::int32_t frames;
    std::uint32_t count;
  };
  struct Row {
    std::int32_t function, frame;
  };
  const Elf64_Phdr* segment = file.segment(PT_GNU_EH_FRAME);
  if (segment == nullptr) return {};
  const Bytes bytes = file.read(segment->p_offset, std::min(segment->p_filesz, kLargestTable));
  if (bytes.size() < sizeof(Header)) return {};
  const auto header = load<Header>(bytes);
  if (header.frames_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ||
      header.count_encoding != DW_EH_PE_udata4 ||
      header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) {
    return {};
  }
  Addresses starts(
      std::min<std::size_t>(header.count, (bytes.size() - sizeof header) / sizeof(Row)));
  for (std::size_t i = 0; i < starts.size(); ++i) {
    starts[i] = segment->p_vaddr + load<Row>(bytes, sizeof header + i * sizeof(Row)).function;
  }
  return starts;
}

/// Whether the frames of this CIE give their start as a 32-bit distance. That is said by the last
/// byte of the augmentation.
bool uses_distances(const Dwarf_CIE& cie) {
  const std::string_view augmentation = cie.augmentation;
  return augmentation.starts_with('z') && augmentation.ends_with('R') &&
         cie.augmentation_data_size > 0 &&
         cie.augmentation_data[cie.augmentation_data_size - 1] ==
             (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

/// Walks .eh_frame itself, for static programs that have no index.
Addresses from_frames(const ElfFile& file) {
  const auto section = file.section(".eh_frame");
  if (!section) return {};
  Bytes bytes = file.read(section->sh_offset, std::min(section->sh_size, kLargestTable));
  Elf_Data data{.d_buf = bytes.data(), .d_type = ELF_T_BYTE, .d_size = bytes.size()};
  Addresses starts;
  std::set<Dwarf_Off> readable;
  Dwarf_CFI_Entry entry{};
  for (Dwarf_Off at = 0, next = 0;
       dwarf_next_cfi(file.header().e_ident, &data, true, at, &next, &entry) == 0; at = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      if (uses_distances(entry.cie)) readable.insert(at);
    } else if (const std::size_t field = entry.fde.start - bytes.data();
               readable.contains(entry.fde.CIE_pointer) &&
               fits(field, sizeof(std::int32_t), bytes.size())) {
      starts.push_back(section->sh_addr + field + load<std::int32_t>(bytes, field));
    }
  }
  return starts;
}

/// Reads the function table of Go 1.18 and later, which even a stripped program keeps.
Addresses from_go_table(const ElfFile& file) {
  struct Header {
    std::uint32_t magic, sizes;
    std::uint64_t functions, files, text;
    std::array<std::uint64_t, 4> other_tables;
    std::uint64_t function_table;
  };
  struct Row {
    std::uint32_t function, details;
  };
  constexpr std::uint32_t kGo118 = 0xffff'fff0, kGo120 = 0xffff'fff1;
  const auto section = file.section(".gopclntab");
  if (!section) return {};
  const Bytes start = file.read(section->sh_offset, sizeof(Header));
  if (start.size() < sizeof(Header)) return {};
  const auto header = load<Header>(start);
  if ((header.magic != kGo118 && header.magic != kGo120) || header.text == 0) return {};
  const Bytes rows = file.read(section->sh_offset + header.function_table,
                               std::min(header.functions * sizeof(Row), kLargestTable));
  Addresses starts(rows.size() / sizeof(Row));
  for (std::size_t i = 0; i < starts.size(); ++i) {
    starts[i] = header.text + load<Row>(rows, i * sizeof(Row)).function;
  }
  return starts;
}

}  // namespace

Addresses unwindable_functions(const ElfFile& file) {
  Addresses starts = from_index(file);
  if (starts.empty()) starts = from_frames(file);
  std::ranges::copy(from_go_table(file), std::back_inserter(starts));
  if (file.header().e_entry != 0) starts.push_back(file.header().e_entry);
  return starts;
}

}  // namespace twinvm::process
