// How a SoftProcessor finds pages and translations. What it has found is good for one run, since
// an exit may change any mapping and any code.

#include <algorithm>

#include "backends/x86/decoder.h"
#include "engine/replica/virtual_memory.h"
#include "tools/trace/soft_processor.h"
#include "tools/trace/translator.h"

namespace twinvm::trace {

/// Nothing if the real processor would fault or exit there. For writing, it sets the log bit.
std::optional<PhysicalAddress> SoftProcessor::find_place(VirtualAddress address, Right right) {
  using enum GuestMemory::ProbePage;
  GuestMemory& memory = replica_->memory();
  const auto region = VirtualMemory{memory, replica_->vcpu().special()}.region_of(address);
  if (!region || !region->user || (right == Right::write && !region->writable) ||
      (right == Right::execute && !region->executable)) {
    return std::nullopt;
  }
  const PhysicalAddress place = region->frame + (address - region->start);
  if (place.page_start() == memory.probe_address(code) ||
      place.page_start() == memory.probe_address(data))
    return place;
  const bool in_ram =
      right == Right::write ? !memory.edit(place, 1).empty() : memory.contains(place, 1);
  return in_ram ? std::optional{place} : std::nullopt;
}

std::uint8_t* SoftProcessor::host(PhysicalAddress place) const {
  return context_.ram + place.value;
}

bool SoftProcessor::is_watched(process::Range range) const {
  return std::ranges::any_of(course_.watched,
                             [&](process::Range watched) { return !(watched & range).empty(); });
}

bool SoftProcessor::stops_before_writing(process::Range range) {
  about_to_write = range;
  return is_watched(range) && (now != began_ || course_.watches_first);
}

void SoftProcessor::keep_page(VirtualAddress address, PhysicalAddress place, bool writable) {
  const std::size_t index = Context::page_index(address);
  if (context_.readable[index].last == 0) kept_pages_.push_back(index);
  context_.readable[index] = {address.value | (kPageSize - 1), place.value - address.value};
  if (!writable) return;
  context_.writable[index] = context_.readable[index];
  written_pages_.insert(page_of(place));
}

/// Up to `size` bytes of code. From now on, each write to their pages is looked at.
Bytes SoftProcessor::fetch(VirtualAddress address, std::size_t size) {
  Bytes code;
  while (code.size() < size) {
    const auto place = find_place(address + code.size(), Right::execute);
    if (!place) break;
    if (written_pages_.contains(page_of(*place))) forget_lookups();
    code_pages_.insert(page_of(*place));
    code.insert(code.end(), host(*place),
                host(*place) + std::min(size - code.size(), kPageSize - place->page_offset()));
  }
  return code;
}

/// Null if there is no code. A block ends before the target's instruction, and with its page.
const Block* SoftProcessor::find_block(VirtualAddress address, unsigned most) {
  const auto place = find_place(address, Right::execute);
  if (!place) return nullptr;
  const auto [first, end] = blocks_.equal_range(address.value);
  const auto found = std::find_if(first, end, [&](const auto& entry) {
    const auto [its_most, block] = entry.second;
    return its_most == most && block->place == *place &&
           fetch(address, block->bytes.size()) == block->bytes;
  });
  const Block* block = found != end ? found->second.second : nullptr;
  if (block == nullptr) {
    const Bytes code = fetch(address, most * x86::kLongestInstruction);
    block = &translator_->translate(code, address, *place, address.page_start() + kPageSize, most);
    // The rest of it may be there next time.
    if (block->steps.front().kind != Step::Kind::invalid)
      blocks_.emplace(address.value, std::pair{most, block});
  }
  if (course_.target == nullptr) return block;
  const auto site = std::ranges::find(block->steps.begin() + 1, block->steps.end(),
                                      VirtualAddress{course_.target->cpu.regs.rip}, &Step::address);
  return site == block->steps.end() ? block : find_block(address, site - block->steps.begin());
}

void SoftProcessor::link(const Block& block) {
  const bool at_site =
      course_.target != nullptr && block.address().value == course_.target->cpu.regs.rip;
  if (at_site) context_.past_goal = block.code;
  const std::size_t index = Context::link_index(block.address());
  if (context_.links[index].code == nullptr) kept_links_.push_back(index);
  context_.links[index] = {~block.address().value,
                           at_site ? translator_->goal_check() : block.code};
}

void SoftProcessor::unlink(VirtualAddress address) {
  context_.links[Context::link_index(address)].inverted = 0;
}

void SoftProcessor::forget_lookups() {
  for (const std::size_t index : kept_pages_)
    context_.readable[index] = context_.writable[index] = {};
  for (const std::size_t index : kept_links_) context_.links[index] = {};
  kept_pages_.clear();
  kept_links_.clear();
  code_pages_.clear();
  written_pages_.clear();
}

}  // namespace twinvm::trace
