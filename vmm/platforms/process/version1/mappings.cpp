// In version 1 of the format, a shared file mapping is a copy that is written back by whole pages.
// Its recordings and golden runs hold those very requests, so they replay only with this. A guest
// that goes on live is moved to the page cache.

#include <sys/stat.h>

#include "base/error.h"
#include "platforms/process/memory/address_space.h"

namespace twinvm::process {

bool AddressSpace::shares_files() const {
  return std::ranges::any_of(mapped_files_,
                             [](const auto& entry) { return entry.second.copied_shared; });
}

void AddressSpace::hide_copies() {
  for (const Region& piece : pieces(kUserSpace)) {
    if (!piece.shared || piece.anonymous() || piece.cached) continue;
    tables_.hide(piece.range);
  }
  replacing_copies_ = shares_files();
}

void AddressSpace::replace_copies() {
  if (!std::exchange(replacing_copies_, false)) return;
  write_back(kUserSpace);
  if (!loss_.empty()) throw MappingFailure{loss_};
  for (auto& [handle, file] : mapped_files_) file.copied_shared = false;
  for (Region region : regions_.all()) {
    if (!region.shared || region.anonymous()) continue;
    region.cached = true;
    map(region);
  }
}

void AddressSpace::read_from_file(const Region& piece) {
  if (shares_files()) {
    for (const Region& other : copies_of(file(piece.file).id, piece.offset, piece.range.size())) {
      write_back(other.range);
    }
  }
  const Reader read = reader_of(world_, piece.file, file(piece.file).path);
  VirtualAddress at = piece.range.start;
  while (at < piece.range.end) {
    const Bytes bytes = read(piece.offset_of(at), std::min(piece.range.end - at, kLargestTransfer));
    if (bytes.empty()) break;
    const Range filled = Range::of(at, bytes.size());
    ram_.populate(tables_.frame_of(at.page_start()), filled.end - at.page_start());
    copy_bytes(bytes, edit(filled));
    at = filled.end;
  }
  for (VirtualAddress page{round_up(at.value, kPageSize)}; page < piece.range.end;
       page += kPageSize) {
    past_end_.insert(page);
  }
}

void AddressSpace::note_clean_pages(const Region& piece) {
  if (piece.cached || !piece.shared || !piece.was_writable) return;
  for (VirtualAddress page = piece.range.start; page < piece.range.end; page += kPageSize) {
    if (!past_end_.contains(page)) clean_checksums_[page] = checksum(view(page_around(page)));
  }
}

VirtualAddress AddressSpace::write_back(Range range, std::uint64_t budget) {
  const auto changed = [&](VirtualAddress page) {
    const auto clean = clean_checksums_.find(page);
    return clean != clean_checksums_.end() && clean->second != checksum(view(page_around(page)));
  };
  for (auto next = clean_checksums_.lower_bound(range.start.page_start());
       next != clean_checksums_.end() && next->first < range.end;) {
    Range run = page_around(next->first);
    if (budget == 0) return run.start;
    if (changed(run.start)) {
      const Region& region = *regions_.find(run.start);
      const VirtualAddress limit = std::min(
          {range.end, region.range.end, chunk_around(run.start).end, run.start + kLargestTransfer});
      while (run.end < limit && changed(run.end)) run.end += kPageSize;
      write_pages(region.part(run));
      budget -= std::min(budget, run.size());
    }
    next = clean_checksums_.lower_bound(run.end);
  }
  return range.end;
}

void AddressSpace::write_pages(const Region& piece) {
  // Another processor may be writing, so the checksums must be those of this very copy.
  Bytes bytes = copy_of(view(piece.range));
  for (std::size_t at = 0; at < bytes.size(); at += kPageSize) {
    clean_checksums_[piece.range.start + at] = checksum(ByteView{bytes}.subspan(at, kPageSize));
  }

  // A mapping never makes its file longer.
  Reply reply = world_.call({.op = Op::stat, .handle = piece.file});
  if (reply.result >= 0) {
    const auto size = static_cast<std::uint64_t>(load<struct stat>(reply.data).st_size);
    bytes.resize(std::min(bytes.size(), size - std::min(size, piece.offset)));
  }
  for (std::size_t done = 0; reply.result >= 0 && done < bytes.size(); done += reply.result) {
    reply = world_.call({.op = Op::write_at,
                         .handle = piece.file,
                         .args = {static_cast<std::int64_t>(piece.offset + done)},
                         .data = copy_of(ByteView{bytes}.subspan(done))});
    if (reply.result == 0) reply.result = -EIO;
  }
  if (reply.result < 0) {
    const auto error = static_cast<int>(-reply.result);
    loss_ = fmt::format("cannot write the mapped file {}: {}", file(piece.file).path,
                        describe_errno(error));
    return;
  }

  for (const Region& other : copies_of(file(piece.file).id, piece.offset, bytes.size())) {
    if (other.range.start != piece.range.start) update_view(other, piece.offset, bytes);
  }
}

std::vector<Region> AddressSpace::copies_of(FileId id, std::uint64_t offset,
                                            std::uint64_t size) const {
  std::vector<Region> views;
  const std::uint64_t end = offset + std::min(size, UINT64_MAX - offset);
  for (const Region& region : regions_.all()) {
    if (!region.shared || region.anonymous() || file(region.file).id != id) continue;
    const std::uint64_t first = std::max(offset, region.offset);
    const std::uint64_t last = std::min(end, region.offset_of(region.range.end));
    if (first >= last) continue;
    views.push_back(region.part({region.range.start + round_down(first - region.offset, kPageSize),
                                 region.range.start + round_up(last - region.offset, kPageSize)}));
  }
  return views;
}

void AddressSpace::file_written(FileId id, std::uint64_t offset, ByteView bytes) {
  for (const Region& region : copies_of(id, offset, bytes.size())) {
    update_view(region, offset, bytes);
  }
}

/// Copies what the file now holds at `offset` into the pages of `region`. A page with changes of
/// its own stays marked as changed.
void AddressSpace::update_view(const Region& region, std::uint64_t offset, ByteView bytes) {
  const Range written = Range::of(region.range.start + (offset - region.offset), bytes.size());
  for (const Range part : tables_.bound_parts(region.range)) {
    for (VirtualAddress page = part.start; page < part.end; page += kPageSize) {
      if (past_end_.contains(page)) continue;
      const std::uint64_t skipped = offset < region.offset_of(page) ? page - written.start : 0;
      const Range target{written.start + skipped, std::min(written.end, page + kPageSize)};
      const auto clean = clean_checksums_.find(page);
      const bool was_clean =
          clean != clean_checksums_.end() && clean->second == checksum(view(page_around(page)));
      copy_bytes(bytes.subspan(skipped, target.size()), edit(target));
      if (was_clean) clean->second = checksum(view(page_around(page)));
    }
  }
}

void AddressSpace::file_changed(FileId id, std::uint64_t offset, std::uint64_t size) {
  for (const Region& region : copies_of(id, offset, size)) {
    for (const Region& piece : pieces(region.range)) {
      erase_pages(clean_checksums_, piece.range);
      clear(piece.range);
      fill(piece);
    }
  }
}

}  // namespace twinvm::process
