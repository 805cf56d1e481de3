// The regions of an AddressSpace that show the PageCache. A private one has its chunk's own frame
// for each page that the program has written.

#include "platforms/process/memory/address_space.h"

namespace twinvm::process {

Region AddressSpace::part_showing(const Region& region, std::uint64_t offset, std::uint64_t end) {
  const std::uint64_t last = region.offset_of(region.range.end);
  const auto address = [&](std::uint64_t at) {
    return region.range.start + (std::clamp(at, region.offset, last) - region.offset);
  };
  return region.part({address(offset), address(end)});
}

std::vector<Region> AddressSpace::views_of(FileId id) const {
  if (std::ranges::none_of(mapped_files_, [&](auto& entry) { return entry.second.id == id; }))
    return {};
  std::vector<Region> views = regions_.all();
  std::erase_if(views, [&](const Region& view) { return !view.cached || id_of(view) != id; });
  return views;
}

std::optional<PhysicalAddress> AddressSpace::place_of(VirtualAddress address) const {
  const Region* region = regions_.find(address);
  if (region == nullptr || region->window || !tables_.is_bound(address)) return std::nullopt;
  if (region->shows_code() && past_end_.contains(address.page_start())) return std::nullopt;
  if (!region->cached || copied_.contains(address.page_start())) return place_in(*region, address);
  const auto page = cache_.find(id_of(*region), region->offset_of(address.page_start()));
  return page ? std::optional{page->frame + address.page_offset()} : std::nullopt;
}

std::optional<PhysicalAddress> AddressSpace::fetch(VirtualAddress address, bool for_writing) {
  bind(address);
  const Region page = regions_.find(address)->part(page_around(address));
  if (for_writing && !page.shows_stores()) take_back(page.range);
  if (!page.shows_cache() || copied_.contains(page.range.start)) return contents_of(address);

  std::optional<PhysicalAddress> found = place_of(page.range.start);
  if (page.cached) {
    const auto cached = cache_.fetch(id_of(page), page.offset, for_writing && page.shared);
    found = cached ? std::optional{cached->frame} : std::nullopt;
  }
  if (!found) return std::nullopt;
  if (!for_writing || page.shared) return *found + address.page_offset();
  copy_bytes(page.cached ? cache_.without_traps(*found, kPageSize) : ram_.view(*found, kPageSize),
             edit(page.range));
  copied_.insert(page.range.start);
  fetched_.erase(page.range.start);
  apply_rights(page);
  return tables_.frame_of(address);
}

/// Returns whether any page that was present has changed.
bool AddressSpace::point_at_cache(const Region& piece) {
  const FileId id = id_of(piece);
  bool stale = false;
  for (VirtualAddress page = piece.range.start; page < piece.range.end; page += kPageSize) {
    PhysicalAddress frame;
    PageTables::Entry rights = rights_of(piece, page);
    if (copied_.contains(page)) {
      frame = contents_of(page);
    } else {
      const auto found = cache_.find(id, piece.offset_of(page));
      if (!found || !found->writable || !piece.shared) rights &= ~x86::paging::kWritable;
      found ? void(frame = found->frame) : void(rights = 0);
    }
    stale = tables_.point(page_around(page), frame, rights) || stale;
  }
  return stale;
}

void AddressSpace::withdraw(FileId file, const PageCache::Blocks& blocks) {
  constexpr std::uint64_t kBlockSize = PageCache::kBlockSize;
  for (const Region& view : views_of(file)) {
    for (auto next = std::ranges::lower_bound(blocks, view.offset / kBlockSize);
         next != blocks.end() && *next * kBlockSize < view.offset_of(view.range.end); ++next) {
      const Region part = part_showing(view, *next * kBlockSize, (*next + 1) * kBlockSize);
      // Code that is read again has lost its traps.
      if (!cache_.find(file, part.offset)) {
        for (VirtualAddress page = part.range.start; page < part.range.end; page += kPageSize) {
          if (!copied_.contains(page)) fetched_.erase(page);
        }
      }
      for (const Range bound : tables_.bound_parts(part.range)) point_at_cache(part.part(bound));
    }
  }
}

/// As on Linux, even the pages that the program has made its own go.
void AddressSpace::cut(FileId file, std::uint64_t size) {
  for (const Region& view : views_of(file)) {
    if (!view.shared) reset(part_showing(view, round_up(size, kPageSize), UINT64_MAX).range);
  }
}

WordId AddressSpace::identify_word(VirtualAddress address) const {
  const Region* region = regions_.find(address);
  if (region == nullptr || !region->shows_stores()) return {.space = id_, .offset = address.value};
  return {.file = id_of(*region), .offset = region->offset_of(address)};
}

std::optional<FileId> AddressSpace::shared_outside(VirtualAddress address) const {
  const Region* region = regions_.find(address);
  if (region == nullptr || !region->shows_stores() || !cache_.is_watched(id_of(*region))) return {};
  return id_of(*region);
}

}  // namespace twinvm::process
