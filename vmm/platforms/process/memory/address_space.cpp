#include "platforms/process/memory/address_space.h"

#include "platforms/process/memory/spaces.h"

namespace twinvm::process {
namespace {

using namespace x86::paging;

bool is_zero(ByteView page) {
  return page[0] == 0 && std::memcmp(page.data(), page.data() + 1, page.size() - 1) == 0;
}

}  // namespace

AddressSpace::AddressSpace(Spaces& spaces, SpaceId id)
    : spaces_(spaces),
      id_(id),
      ram_(spaces.ram),
      world_(spaces.world),
      cache_(spaces.cache),
      code_(spaces.code),
      tables_(spaces.ram, spaces.frames) {}

void AddressSpace::map(Region region) {
  if (same_file_pages(region)) return protect(region.range, region.protection);

  const bool lost_window = close_windows(region.range);
  const std::vector<Region> replaced = regions_.within(region.range);
  clear(region.range);
  regions_.erase(region.range);
  region.was_writable |= !region.anonymous() && region.allows(PROT_WRITE);
  if (!region.anonymous()) hold_file(region);
  regions_.assign(region);
  for (const Region& old : replaced) release_if_unmapped(old.file);
  for (const Region& piece : pieces(region.range)) fill(piece);
  open_windows(lost_window ? kUserSpace : region.range);
}

/// The dynamic linker maps a whole library and then each segment over it. No need to read it twice.
bool AddressSpace::same_file_pages(const Region& region) const {
  const Region* old = regions_.find(region.range.start);
  return old != nullptr && !region.anonymous() && old->file == region.file &&
         old->code == region.code && old->range.end >= region.range.end &&
         old->offset_of(region.range.start) == region.offset && !old->shared && !region.shared &&
         !old->cached && !region.cached && !old->was_writable && !old->allows(PROT_EXEC);
}

void AddressSpace::unmap(Range range) {
  const bool lost_window = close_windows(range);
  const std::vector<Region> removed = regions_.within(range);
  clear(range);
  regions_.erase(range);
  for (const Region& old : removed) release_if_unmapped(old.file);
  if (lost_window) open_windows(kUserSpace);
}

/// Its windows stay, as closing one is dear and the next program will want them.
void AddressSpace::empty() {
  std::vector<Region> mapped = regions_.all();
  std::erase_if(mapped, [](const Region& region) { return region.window; });
  for (const Range chunk : tables_.bound_parts(kUserSpace)) {
    if (regions_.is_free(chunk)) continue;
    tables_.hide(chunk);
    for (const Region& piece : regions_.within(chunk)) drop_shared_translations(piece);
  }
  end_loans();
  for (const Range chunk : tables_.bound_parts(kUserSpace)) {
    if (!regions_.is_free(chunk) && tables_.has_frame(chunk.start)) {
      ram_.discard(tables_.frame_of(chunk.start), kChunkSize);
    }
  }
  for (const Region& region : mapped) regions_.erase(region.range);
  forget_pages(kUserSpace);
  for (const auto& [handle, file] : std::exchange(mapped_files_, {})) {
    spaces_.release(handle, file.id);
  }
  tables_.forget_splits();
  plantings_ = {};
}

bool AddressSpace::recycle_chunks() {
  return tables_.recycle([&](Range chunk) {
    return chunk.start < layout::kSystem && regions_.is_free(chunk) &&
           !loans_.contains(chunk.start);
  });
}

void AddressSpace::set_inheritance(Range range, Region::Inheritance inheritance) {
  for (Region region : regions_.within(range)) {
    region.inheritance = inheritance;
    regions_.assign(region);
  }
}

void AddressSpace::protect(Range range, int protection) {
  for (const Region& old : regions_.within(range)) {
    if (old.protection == protection) continue;
    Region region = old;
    region.protection = protection;
    region.was_writable |= !region.anonymous() && region.allows(PROT_WRITE);
    if (old.shows_code() && !region.shows_code()) {
      for (const Region& piece : pieces(old.range)) copy_code(piece);
    }
    regions_.assign(region);
    erase_pages(fetched_, region.range);
    for (const Region& piece : pieces(region.range)) {
      if (!old.allows(PROT_EXEC)) rewrite_file_code(piece);
      if (!old.was_writable) note_clean_pages(piece);
      apply_rights(piece);
    }
  }
  open_windows(range);
}

void AddressSpace::reset(Range range) {
  for (const Region& piece : pieces(range)) {
    if (piece.shared) continue;
    if (!piece.anonymous() || piece.allows(PROT_EXEC) || !poisoned_.empty() ||
        loans_.contains(chunk_around(piece.range.start).start)) {
      clear(piece.range);
      fill(piece);
    } else {
      ram_.discard(tables_.frame_of(piece.range.start), piece.range.size());
    }
  }
}

void AddressSpace::copy_pages(Range from, VirtualAddress to) {
  for (const Region& piece : pieces(from)) {
    for (VirtualAddress page = piece.range.start; page < piece.range.end; page += kPageSize) {
      if (poisoned_.contains(page)) {
        bind(to + (page - from.start));
        lose(to + (page - from.start));
        continue;
      }
      if (piece.shows_cache() && !copied_.contains(page)) continue;
      const ByteView contents = view(page_around(page));
      if (piece.anonymous() ? is_zero(contents) : piece.shared || past_end_.contains(page))
        continue;
      const VirtualAddress destination = to + (page - from.start);
      bind(destination);
      copy_bytes(contents, edit(page_around(destination)));
      if (!piece.shows_cache()) continue;
      copied_.insert(destination);
      apply_rights(regions_.find(destination)->part(page_around(destination)));
    }
  }
}

bool AddressSpace::lose(VirtualAddress page) {
  const Region* region = regions_.find(page);
  const bool from_file = region != nullptr && !region->anonymous();
  if (from_file && !region->cached && region->shared && region->was_writable) return false;
  if (on_loan(page)) return false;
  ram_.discard(tables_.frame_of(page), kPageSize);
  if (region == nullptr || (region->shows_cache() && !copied_.contains(page))) return true;
  if (region->shows_code()) copied_.erase(page);
  if (!from_file || region->was_writable) poisoned_.insert(page);
  const Region piece = region->part(page_around(page));
  poisoned_.contains(page) ? apply_rights(piece) : fill(piece);
  return true;
}

std::vector<Region> AddressSpace::pieces(Range range) const {
  std::vector<Region> result;
  for (const Range part : tables_.bound_parts(range)) {
    std::ranges::copy(regions_.within(part), std::back_inserter(result));
  }
  return result;
}

/// Contents come before rights, because another processor may be about to touch the pages.
void AddressSpace::fill(const Region& piece) {
  tables_.give_frame(piece.range.start);
  if (!piece.anonymous() && !piece.cached) {
    piece.code == CodeId::none ? read_from_file(piece) : load_code(piece);
    rewrite_file_code(piece);
    note_clean_pages(piece);
  }
  apply_rights(piece);
}

Entry AddressSpace::rights_of(const Region& region, VirtualAddress page) const {
  if (!region.allows(PROT_READ) || past_end_.contains(page) || poisoned_.contains(page)) return 0;
  const bool runs = region.allows(PROT_EXEC) && (!region.generated() || fetched_.contains(page)) &&
                    !code_watch_.waiting().contains(page);
  const bool writable = region.allows(PROT_WRITE) && !(runs && code_watch_.guards()) &&
                        (region.shows_stores() || !on_loan(page));
  return kPresent | kUser | (writable ? kWritable : 0) | (runs ? 0 : kNoExecute);
}

/// Up to there the pages have the rights of this one, and follow it in RAM.
VirtualAddress AddressSpace::end_of_run(const Region& piece, VirtualAddress page) const {
  constexpr std::uint64_t kBlockSize = Frames::kBlockSize;
  VirtualAddress end = piece.range.end;
  for (const auto* odd : {&copied_, &past_end_, &poisoned_, &fetched_, &code_watch_.waiting()}) {
    const auto next = odd->lower_bound(page);
    if (next != odd->end()) end = std::min(end, std::max(*next, page + kPageSize));
  }
  if (piece.shows_code())
    end = std::min(end, page + (kBlockSize - piece.offset_of(page) % kBlockSize));
  if (!loans_.empty()) end = std::min(end, page + (kBlockSize - page.value % kBlockSize));
  return end;
}

void AddressSpace::apply_rights(const Region& piece) {
  const auto shown = [&](VirtualAddress page) {
    const Entry rights = rights_of(piece, page);
    return std::pair{rights == 0 ? 0 : place_in(piece, page).value - page.value, rights};
  };
  bool stale = piece.cached && point_at_cache(piece);
  for (Range run{.end = piece.range.start}; !piece.cached && run.end < piece.range.end;) {
    run = {run.end, end_of_run(piece, run.end)};
    const auto [shift, rights] = shown(run.start);
    while (run.end < piece.range.end && shown(run.end) == std::pair{shift, rights}) {
      run.end = end_of_run(piece, run.end);
    }
    stale = tables_.point(run, PhysicalAddress{run.start.value + shift}, rights) || stale;
  }
  if (stale) drop_translations(piece);
}

void AddressSpace::apply_rights(Range range) {
  for (const Region& piece : pieces(range)) apply_rights(piece);
}

/// To whatever the piece may have shown. No address is taken from the tables.
void AddressSpace::drop_translations(const Region& piece) {
  drop_shared_translations(piece);
  if (piece.shows_stores() || !tables_.has_frame(piece.range.start)) return;
  ram_.drop_translations(tables_.frame_of(piece.range.start), piece.range.size());
}

/// To what is not in its own frame.
void AddressSpace::drop_shared_translations(const Region& piece) {
  if (piece.cached) cache_.drop_translations(id_of(piece), piece.offset, piece.range.size());
  if (piece.code != CodeId::none)
    code_.drop_translations(piece.code, piece.offset, piece.range.size());
  const auto loans = loans_.find(chunk_around(piece.range.start).start);
  if (loans == loans_.end()) return;
  for (const auto& [lender, blocks] : loans->second.from) {
    ram_.drop_translations(spaces_.at(lender).tables_.frame_of(piece.range.start),
                           piece.range.size());
  }
}

/// Leaves the pages absent, zero and its own, whatever the regions say.
void AddressSpace::clear(Range range) {
  write_back(range);
  for (const Range part : tables_.bound_parts(range)) {
    if (regions_.is_free(part)) {
      take_back(part, false);
      continue;
    }
    tables_.hide(part);
    for (const Region& piece : regions_.within(part)) drop_shared_translations(piece);
    take_back(part, false);
    ram_.discard(tables_.frame_of(part.start), part.size());
  }
  forget_pages(range);
}

void AddressSpace::forget_pages(Range range) {
  erase_pages(copied_, range);
  erase_pages(past_end_, range);
  erase_pages(poisoned_, range);
  erase_pages(fetched_, range);
  erase_pages(code_watch_.waiting(), range);
  erase_pages(clean_checksums_, range);
}

void AddressSpace::hold_file(const Region& region) {
  const auto [entry, is_new] = mapped_files_.try_emplace(region.file);
  MappedFile& mapped = entry->second;
  mapped.copied_shared = mapped.copied_shared || (region.shared && !region.cached);
  if (is_new) {
    spaces_.hold(region.file);
    mapped.path = is_segment(region.file)
                      ? "/dev/zero (deleted)"
                      : text_of(world_.call({.op = Op::path_of, .handle = region.file}).data);
    mapped.id = identify(world_, region.file).value_or(FileId{});
  }
  if (!region.cached) return;
  // No two may share blocks by mistake.
  if (mapped.id == FileId{}) mapped.id = {UINT64_MAX, static_cast<std::uint64_t>(region.file)};
  cache_.attach(region.file, mapped, region.shared && region.may_write);
}

void AddressSpace::release_if_unmapped(Handle handle) {
  if (!mapped_files_.contains(handle)) return;
  if (std::ranges::count(regions_.all(), handle, &Region::file) != 0) return;
  spaces_.release(handle, mapped_files_.extract(handle).mapped().id);
}

}  // namespace twinvm::process
