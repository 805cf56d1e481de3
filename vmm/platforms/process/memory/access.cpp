// Getting at an AddressSpace's contents: page faults, first touches and the platform's copies.

#include "platforms/process/memory/address_space.h"
#include "platforms/process/memory/spaces.h"
#include "platforms/process/rewriting/file_code.h"
#include "platforms/process/rewriting/proof.h"

namespace twinvm::process {

AddressSpace::Fault AddressSpace::touch(VirtualAddress address, int access, VirtualAddress code) {
  grow_to(address);
  const Region* region = regions_.find(address);
  if (region == nullptr || region->window) return Fault::unmapped;
  if (!region->allows(access)) return Fault::forbidden;
  if (poisoned_.contains(address.page_start())) return Fault::poisoned;
  const Region page = region->part(page_around(address));
  if (!make_present(address, 1, access) || !fetch(address, access == PROT_WRITE)) {
    return Fault::past_end_of_file;
  }

  // The cache has brought in a block or more, but a private copy is of one page.
  if (page.cached && !copied_.contains(page.range.start)) {
    const std::uint64_t block = round_down(page.offset, PageCache::kBlockSize);
    const Region piece = regions_.find(address)->part(chunk_around(address));
    apply_rights(part_showing(piece, block, block + kLargestTransfer));
  }
  if (access == PROT_EXEC && code_watch_.waiting().erase(page.range.start) != 0) {
    rewrite_file_code(page, true);
    apply_rights(page);
  }
  if (access == PROT_WRITE && fetched_.contains(page.range.start)) {
    if (code_watch_.spend_guard()) fetched_.erase(page.range.start);
    apply_rights(page);
  }
  if (access == PROT_EXEC && page.generated() && fetched_.insert(page.range.start).second) {
    // In version 1, a rewrite in a shared page would end up in the file.
    if (page.anonymous() || !page.shared || page.cached) rewrite_generated_code(code, address);
    apply_rights(page);
  }
  return Fault::resolved;
}

void AddressSpace::grow_to(VirtualAddress address) {
  if (const Region* stack = regions_.growing_to(address)) {
    Region added = *stack;
    added.range = {address.page_start(), stack->range.start};
    map(added);
  }
}

void AddressSpace::bind(VirtualAddress address) {
  if (tables_.is_bound(address)) return;
  spaces_.make_room();
  const Range chunk = chunk_around(address);
  const std::vector<Region> contents = regions_.within(chunk);
  const bool plain_data = contents.size() == 1 && contents[0].range == chunk &&
                          contents[0].anonymous() &&
                          contents[0].protection == (PROT_READ | PROT_WRITE);
  tables_.bind(chunk, plain_data);
  for (const Region& piece : contents) fill(piece);
}

std::uint64_t AddressSpace::accessible(VirtualAddress start, std::uint64_t size, int access) const {
  std::uint64_t done = 0;
  while (done < size) {
    const Region* region = regions_.find(start + done);
    if (region == nullptr) region = regions_.growing_to(start + done);
    if (region == nullptr || !region->allows(access)) return done;
    done = region->range.end - start;
  }
  return size;
}

bool AddressSpace::make_present(VirtualAddress start, std::uint64_t size, int access) {
  if (accessible(start, size, access) < size) return false;
  const Range range = Range::of(start, size);
  for (VirtualAddress at = start; at < range.end; at = regions_.find(at)->range.end) grow_to(at);
  if (const auto lost = poisoned_.lower_bound(start.page_start());
      lost != poisoned_.end() && *lost < range.end && !range.empty()) {
    return false;
  }
  for (VirtualAddress at = start; at < range.end; at = chunk_around(at).end) bind(at);

  // The file may have grown since these pages were last read.
  while (!range.empty()) {
    const auto missing = past_end_.lower_bound(start.page_start());
    if (missing == past_end_.end() || *missing >= range.end) break;
    const VirtualAddress page = *missing;
    past_end_.erase(missing);
    fill(regions_.find(page)->part(page_around(page)));
    if (past_end_.contains(page)) return false;
  }
  return true;
}

/// Each span is used before the next is fetched, which may displace it.
bool AddressSpace::for_each_span(Range range, int access,
                                 const std::function<void(Range, PhysicalAddress)>& use) {
  if (!make_present(range.start, range.size(), access)) return false;
  for (VirtualAddress at = range.start; at < range.end;) {
    const Region& region = *regions_.find(at);
    const bool scattered = region.shows_cache() || loans_.contains(chunk_around(at).start);
    const Range unit = scattered ? page_around(at) : chunk_around(at);
    const Range span{at, std::min({range.end, region.range.end, unit.end})};
    const auto place = fetch(at, access == PROT_WRITE);
    if (!place) return false;
    if (spaces_.on_copy) spaces_.on_copy(id_, span, *place, access);
    use(span, *place);
    at = span.end;
  }
  return true;
}

bool AddressSpace::read(VirtualAddress from, ByteSpan bytes) {
  return for_each_span(
      Range::of(from, bytes.size()), PROT_READ, [&](Range span, PhysicalAddress place) {
        copy_bytes(ram_.view(place, span.size()), bytes.subspan(span.start - from));
      });
}

bool AddressSpace::write(VirtualAddress to, ByteView bytes) {
  return for_each_span(
      Range::of(to, bytes.size()), PROT_WRITE, [&](Range span, PhysicalAddress place) {
        copy_bytes(bytes.subspan(span.start - to, span.size()), ram_.edit(place, span.size()));
      });
}

std::uint32_t* AddressSpace::word(VirtualAddress address) {
  constexpr std::size_t kSize = sizeof(std::uint32_t);
  if (address.value % kSize != 0 || !make_present(address, kSize, PROT_WRITE)) return nullptr;
  const auto place = fetch(address, true);
  return place ? reinterpret_cast<std::uint32_t*>(ram_.edit(*place, kSize).data()) : nullptr;
}

PhysicalAddress AddressSpace::place_in(const Region& region, VirtualAddress page) const {
  const bool shared = region.shows_code() && !copied_.contains(page.page_start());
  return shared ? code_.place(region.code, region.offset_of(page)) : contents_of(page);
}

ByteView AddressSpace::view(Range bound) const {
  return ram_.view(place_in(*regions_.find(bound.start), bound.start), bound.size());
}

ByteSpan AddressSpace::edit(Range bound) {
  take_back(bound);
  return ram_.edit(tables_.frame_of(bound.start), bound.size());
}

}  // namespace twinvm::process
