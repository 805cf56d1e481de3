#include "platforms/process/memory/page_tables.h"

#include <atomic>
#include <cassert>

namespace twinvm::process {
namespace {

using namespace x86::paging;

constexpr Entry kTableRights = kPresent | kWritable | kUser | kAccessed;

/// Each split makes every page fault again. A program that keeps causing them gets no huge pages.
constexpr unsigned kMostSplits = 12;

/// Accessed and dirty bits are preset, so that the processor never writes to a table.
Entry leaf(PhysicalAddress frame, Entry rights) {
  return rights == 0 ? 0 : frame.value | rights | kAccessed | kDirty;
}

/// In one piece, because another processor may be walking the table.
void publish(ByteSpan table, std::size_t index, Entry entry) {
  std::atomic_ref{reinterpret_cast<Entry*>(table.data())[index]}.store(entry,
                                                                       std::memory_order_release);
}

}  // namespace

bool PageTables::is_bound(VirtualAddress address) const {
  return chunks_.contains(chunk_around(address).start);
}

bool PageTables::has_frame(VirtualAddress address) const {
  return chunks_.at(chunk_around(address).start).frame != kNoFrame;
}

PhysicalAddress PageTables::frame_of(VirtualAddress address) const {
  assert(has_frame(address));
  return chunks_.at(chunk_around(address).start).frame + address.value % kChunkSize;
}

std::optional<VirtualAddress> PageTables::address_in(PhysicalAddress frame) const {
  for (const auto& [start, chunk] : chunks_) {
    if (chunk.frame != kNoFrame && frame - chunk.frame < kChunkSize)
      return start + (frame - chunk.frame);
  }
  return std::nullopt;
}

std::vector<Range> PageTables::bound_parts(Range range) const {
  std::vector<Range> parts;
  for (auto next = chunks_.lower_bound(chunk_around(range.start).start);
       !range.empty() && next != chunks_.end() && next->first < range.end; ++next) {
    parts.push_back(chunk_around(next->first) & range);
  }
  return parts;
}

void PageTables::bind(Range chunk, bool huge) {
  Chunk bound{.frame = frames_.take_frame()};
  if (!huge || splits_ >= kMostSplits) add_table(chunk.start, bound);
  chunks_[chunk.start] = bound;
  advise_host(chunk);
}

void PageTables::bind_without_frame(Range chunk) { add_table(chunk.start, chunks_[chunk.start]); }

void PageTables::give_frame(VirtualAddress address) {
  if (!has_frame(address)) chunks_.at(chunk_around(address).start).frame = frames_.take_frame();
}

void PageTables::share(Range chunk, const PageTables& other) {
  const PhysicalAddress table = other.chunks_.at(chunk.start).table.value();
  set_entry(kDirectoryLevel, chunk.start, table.value | kTableRights);
}

/// The first touch of a page is far cheaper if the host has backed it with a huge page, but that
/// wastes memory unless most of the chunk gets used. A neighbour's use is the best forecast.
void PageTables::advise_host(Range chunk) {
  // A huge page always looks used, so now and then a chunk has to prove the forecast afresh.
  constexpr std::uint64_t kProofInterval = 16;
  if (chunk.start.value / kChunkSize % kProofInterval == kProofInterval - 1) return;
  for (const VirtualAddress neighbour : {chunk.start - kChunkSize, chunk.end}) {
    if (!is_bound(neighbour) || !has_frame(neighbour)) continue;
    ram_.prefer_huge_pages_if_dense(frame_of(chunk.start), frame_of(neighbour));
  }
}

bool PageTables::recycle(const std::function<bool(Range)>& unused) {
  const auto count = std::erase_if(chunks_, [&](const auto& binding) {
    const auto& [start, chunk] = binding;
    if (!unused(chunk_around(start))) return false;
    set_entry(kDirectoryLevel, start, 0);
    if (chunk.frame != kNoFrame) frames_.give_frame(chunk.frame);
    if (chunk.table) frames_.give_table(*chunk.table);
    return true;
  });
  return count != 0;
}

void PageTables::dissolve() {
  assert(chunks_.empty());
  for (const auto& [key, table] : std::exchange(directories_, {})) {
    std::ranges::fill(ram_.edit(table, kPageSize), 0);
    frames_.give_table(table);
  }
}

bool PageTables::point(Range pages, PhysicalAddress frame, Entry rights) {
  const Range whole = chunk_around(pages.start);
  Chunk& chunk = chunks_.at(whole.start);
  const bool own = rights == 0 || frame == chunk.frame + (pages.start - whole.start);
  if (!chunk.table && own && (pages == whole || rights == chunk.huge_rights)) {
    set_entry(kDirectoryLevel, whole.start, leaf(chunk.frame, rights == 0 ? 0 : rights | kHuge));
    const Entry before = std::exchange(chunk.huge_rights, rights);
    return before != 0 && before != rights;
  }
  if (!chunk.table) split(whole.start, chunk);

  const ByteView table = ram_.view(chunk.table.value(), kPageSize);
  bool changed = false;
  for (VirtualAddress page = pages.start; page < pages.end; page += kPageSize) {
    const auto before = load<Entry>(table, index_of(page, 0) * sizeof(Entry));
    if (before == leaf(frame + (page - pages.start), rights)) continue;
    changed = true;
    if (before == 0) continue;
    fill_table(chunk, pages, frame, rights);
    return true;
  }
  if (changed) fill_table(chunk, pages, frame, rights);
  return false;
}

void PageTables::fill_table(const Chunk& chunk, Range pages, PhysicalAddress frame, Entry rights) {
  const ByteSpan table = ram_.edit(chunk.table.value(), kPageSize);
  for (VirtualAddress page = pages.start; page < pages.end; page += kPageSize) {
    publish(table, index_of(page, 0), leaf(frame + (page - pages.start), rights));
  }
}

void PageTables::add_table(VirtualAddress start, Chunk& chunk) {
  chunk.table = frames_.take_table();
  fill_table(chunk, chunk_around(start), chunk.frame, std::exchange(chunk.huge_rights, 0));
  set_entry(kDirectoryLevel, start, chunk.table->value | kTableRights);
}

void PageTables::split(VirtualAddress start, Chunk& chunk) {
  add_table(start, chunk);
  if (++splits_ == kMostSplits) {
    for (auto& [address, other] : chunks_) {
      if (!other.table) add_table(address, other);
    }
  }
  ram_.drop_translations_under(root());
}

void PageTables::open_window(Range chunk) {
  set_entry(kDirectoryLevel, chunk.start, ram_.probe_table().value | kTableRights);
}

void PageTables::close_window(Range chunk) {
  set_entry(kDirectoryLevel, chunk.start, 0);
  ram_.drop_translations_under(root());
}

PhysicalAddress PageTables::table_at(unsigned level, VirtualAddress address) {
  const std::pair key{level, round_down(address.value, span_of(level + 1))};
  if (const auto found = directories_.find(key); found != directories_.end()) return found->second;
  const PhysicalAddress table = frames_.take_table();
  if (level < kRootLevel) set_entry(level + 1, address, table.value | kTableRights);
  return directories_[key] = table;
}

void PageTables::set_entry(unsigned level, VirtualAddress address, Entry entry) {
  publish(ram_.edit(table_at(level, address), kPageSize), index_of(address, level), entry);
}

}  // namespace twinvm::process
