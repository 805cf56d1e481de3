#include "platforms/pc/loader/linux_text.h"

#include <algorithm>

namespace twinvm::pc {
namespace {

constexpr std::size_t kLargestStub = 128;

/// Linux aligns its entry code to a huge page, and fills the gap with INT3.
CodeRange find_padding(const ElfFile& elf) {
  constexpr std::size_t kRoom = 16 * kPageSize;
  const auto text = elf.section(".text");
  if (!text) return {};
  const std::size_t at = text_of(text->bytes).find(std::string(kRoom + 2 * kPageSize, '\xcc'));
  if (at == std::string_view::npos) return {};
  const VirtualAddress start = (text->address + at).page_start() + kPageSize;
  return {start, start + kRoom};
}

}  // namespace

ByteSpan bytes_from(std::span<Segment> segments, VirtualAddress address) {
  for (Segment& segment : segments) {
    const std::uint64_t offset = address - segment.linked;
    if (offset < segment.bytes.size()) return ByteSpan{segment.bytes}.subspan(offset);
  }
  return {};
}

std::vector<VirtualAddress> targets_in(const ElfFile::Section& table, std::size_t entry_size,
                                       std::size_t field) {
  std::vector<VirtualAddress> addresses;
  for (std::size_t at = 0; fits(at, entry_size, table.bytes.size()); at += entry_size) {
    addresses.push_back(table.address + at + field + load<std::int32_t>(table.bytes, at + field));
  }
  return addresses;
}

std::vector<Alternative> read_alternatives(const ElfFile& elf) {
  const auto table = elf.section(".altinstructions");
  const auto code = elf.section(".altinstr_replacement");
  if (!table || !code) return {};

  // The size of an entry differs between versions. With the right one, all point into the code.
  constexpr std::size_t kSiteField = 0, kReplacementField = 4;
  const auto in_code = [&](VirtualAddress at) { return at - code->address <= code->bytes.size(); };
  for (const auto& [entry_size, length_field] : {std::pair{12, 10}, {13, 10}, {14, 12}}) {
    const std::vector sites = targets_in(*table, entry_size, kSiteField);
    const std::vector replacements = targets_in(*table, entry_size, kReplacementField);
    if (!std::ranges::all_of(replacements, in_code)) continue;
    std::vector<Alternative> found;
    for (std::size_t i = 0; i < sites.size(); ++i) {
      found.push_back(
          {{sites[i], sites[i] + table->bytes[i * entry_size + length_field]}, replacements[i]});
    }
    std::ranges::sort(found, {}, [](const Alternative& each) { return each.site.start; });
    return found;
  }
  return {};
}

LinuxText::LinuxText(Kernel& kernel, const ElfFile& elf, std::span<const ElfSymbol> symbols)
    : kernel_(kernel), elf_(elf), room_(find_padding(elf)) {
  for (const ElfSymbol& symbol : symbols) {
    if (symbol.function) functions_.push_back({symbol.name, {symbol.address, symbol.address}});
  }
  std::ranges::stable_sort(functions_, {}, [](const Function& each) { return each.range.start; });
  for (std::size_t i = functions_.size(); i-- > 1;) {
    const CodeRange next = functions_[i].range;
    CodeRange& range = functions_[i - 1].range;
    range.end = next.start == range.start ? next.end : next.start;
  }
}

auto LinuxText::function_at(VirtualAddress address) const -> std::optional<Function> {
  const auto after = std::ranges::upper_bound(
      functions_, address, {}, [](const Function& each) { return each.range.start; });
  if (after == functions_.begin() || !std::prev(after)->range.contains(address)) return {};
  return *std::prev(after);
}

std::vector<x86::Instruction> LinuxText::instructions(CodeRange range) {
  std::vector<x86::Instruction> all;
  for (VirtualAddress address = range.start; address < range.end; address = all.back().end()) {
    const auto instruction = decoder_.decode(at(address), address);
    if (!instruction) break;
    all.push_back(*instruction);
  }
  return all;
}

std::optional<VirtualAddress> LinuxText::next_stub() const {
  return room_.end - room_.start >= kLargestStub ? std::optional{room_.start} : std::nullopt;
}

void LinuxText::add_stub(const x86::Emitter& stub) {
  copy_bytes(stub.code(), at(room_.start).first(kLargestStub));
  room_.start = stub.here();
}

}  // namespace twinvm::pc
