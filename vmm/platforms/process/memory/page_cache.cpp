#include "platforms/process/memory/page_cache.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"

namespace twinvm::process {
namespace {

/// How many blocks are taken at once for a guest that goes through a file from front to back.
constexpr std::uint64_t kBlocksAhead = kLargestTransfer / PageCache::kBlockSize;

bool is_installed(std::string_view path) {
  return path.starts_with("/usr/lib/") || path.starts_with("/usr/lib64/") ||
         path.starts_with("/usr/share/") || path == "/etc/ld.so.cache";
}

}  // namespace

std::optional<FileId> identify(World& world, Handle handle) {
  if (is_segment(handle))
    return FileId{.inode = static_cast<std::uint64_t>(-static_cast<std::int64_t>(handle))};
  const Reply reply = world.call({.op = Op::stat, .handle = handle});
  if (reply.result < 0) return std::nullopt;
  const auto status = load<struct stat>(reply.data);
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return FileId{status.st_dev, status.st_ino};
}

void PageCache::add_segment(Handle handle, std::uint64_t size) {
  const FileId id = handles_[handle].id = identify(world_, handle).value();
  files_[id] = {
      .kind = File::Kind::segment, .handles = {{handle, true}}, .seen = {size}, .current = true};
}

void PageCache::wipe_segment(FileId id, std::uint64_t offset, std::uint64_t end) {
  for (const auto& [block, frame] : files_.at(id).blocks) {
    const std::uint64_t first = std::max(offset, block * kBlockSize);
    const std::uint64_t last = std::min(end, (block + 1) * kBlockSize);
    if (first < last) ram_.discard(frame + first % kBlockSize, last - first);
  }
}

void PageCache::attach(Handle handle, const MappedFile& file, bool writable) {
  Target& target = handles_[handle];
  target.id = file.id;
  const auto [entry, is_new] = files_.try_emplace(file.id);
  File& cached = entry->second;
  if (is_new) {
    cached = {file.path, target.anonymous ? File::Kind::anonymous : File::Kind::installed};
  }
  const bool starts_watch =
      cached.kind == File::Kind::installed && (writable || !is_installed(file.path));
  // The World knows a file by the first of these handles.
  const bool changes_reader = !is_new && handle < cached.reader();
  cached.handles[handle] |= writable;
  if (starts_watch) {
    cached.kind = File::Kind::watched;
    ++watched_;
  }
  if (!is_new && (starts_watch || changes_reader) && is_watched(file.id)) {
    stale_.insert(file.id);
    drop_stale();
  }
}

void PageCache::detach(Handle handle, FileId id) {
  const auto found = files_.find(id);
  if (found == files_.end() || !found->second.handles.contains(handle)) return;
  File& file = found->second;
  // Closing it may give up a lock that others wait for.
  if (file.kind == File::Kind::watched) write_back();
  write_back(id);
  const bool was_reader = handle == file.reader();
  file.handles.erase(handle);
  if (!handles_.at(handle).anonymous) handles_.erase(handle);
  if (file.handles.empty() || (was_reader && is_watched(id))) {
    drop(id, 0, UINT64_MAX);
    file.current = false;
    stale_.erase(id);
  }
  if (!file.handles.empty()) return;
  if (is_watched(id) && --watched_ == 0) next_tick_ = kNever;
  files_.erase(found);
}

auto PageCache::find(FileId id, std::uint64_t offset) const -> std::optional<Page> {
  const File& file = files_.at(id);
  const auto block = file.blocks.find(offset / kBlockSize);
  if (block == file.blocks.end() || offset >= file.seen.size) return std::nullopt;
  return Page{block->second + offset % kBlockSize,
              file.kind == File::Kind::segment || file.twins.contains(block->first)};
}

auto PageCache::fetch(FileId id, std::uint64_t offset, bool for_writing) -> std::optional<Page> {
  const auto present = find(id, offset);
  if (present && (present->writable || !for_writing)) return present;

  if (frames_.running_out() && frames_.free_blocks() < 2) evict();
  const File& file = files_.at(id);
  if (file.current && offset >= file.seen.size && is_watched(id)) {
    hear_news();
    drop_stale();
  }
  if (!file.current) is_watched(id) ? reload(id, offset) : look_at(id);
  if (offset >= file.seen.size) return std::nullopt;
  const std::uint64_t block = offset / kBlockSize;
  if (!file.blocks.contains(block)) load(id, block);
  if (for_writing && file.kind != File::Kind::segment) make_twins(id, block);
  return find(id, offset);
}

/// How many blocks to take from one that is not `done` yet.
std::uint64_t PageCache::run_from(const std::map<std::uint64_t, PhysicalAddress>& done,
                                  std::uint64_t block) {
  std::uint64_t behind = 0;
  while (behind < kBlocksAhead && done.contains(block - behind - 1)) ++behind;
  const auto next = done.upper_bound(block);
  if (behind == 0 || frames_.running_out()) return 1;
  return next == done.end() ? behind : std::min(behind, next->first - block);
}

void PageCache::load(FileId id, std::uint64_t first) {
  File& file = files_.at(id);
  const std::uint64_t count = std::min(run_from(file.blocks, first),
                                       round_up(file.seen.size, kBlockSize) / kBlockSize - first);
  const bool busy = file.seen.is(Sighting::written);
  const Bytes bytes = file.kind == File::Kind::segment ? Bytes{}
                      : busy                           ? read_at_rest(file, first, count)
                                                       : read(file, first, count);
  // Otherwise the guest could see a new index here, and then old data in an earlier block.
  if (const Blocks changed = busy ? changed_outside(file) : Blocks{}; !changed.empty()) {
    write_back(id);
    drop(id, changed);
  }
  for (std::uint64_t i = 0; i < count; ++i) {
    const PhysicalAddress frame = frames_.take_block();
    const ByteView rest = ByteView{bytes}.subspan(std::min(i * kBlockSize, bytes.size()));
    const ByteView part = rest.first(std::min(kBlockSize, rest.size()));
    ram_.populate(frame, round_up(part.size(), kPageSize));
    copy_bytes(part, ram_.edit(frame, part.size()));
    file.blocks[first + i] = frame;
  }
}

/// Fewer bytes only at the end of the file.
Bytes PageCache::read(const File& file, std::uint64_t first, std::uint64_t count) {
  const std::uint64_t offset = first * kBlockSize;
  Bytes bytes;
  do {
    const Reply reply =
        world_.call({.op = Op::read_at,
                     .handle = file.reader(),
                     .args = {static_cast<std::int64_t>(count * kBlockSize - bytes.size()),
                              static_cast<std::int64_t>(offset + bytes.size())}});
    if (reply.result < 0) throw cannot_read(file.path, reply.result);
    if (reply.data.empty()) break;
    bytes.insert(bytes.end(), reply.data.begin(), reply.data.end());
  } while (bytes.size() < count * kBlockSize && offset + bytes.size() < file.seen.size);
  return bytes;
}

void PageCache::make_twins(FileId id, std::uint64_t first) {
  File& file = files_.at(id);
  const std::uint64_t end = first + run_from(file.twins, first);
  for (std::uint64_t block = first; block < end && file.blocks.contains(block); ++block) {
    const PhysicalAddress twin = frames_.take_block();
    const Bytes bytes = without_traps(file.blocks.at(block), kBlockSize);
    // It is zero already, and untouched RAM costs nothing.
    const auto last = std::find_if(bytes.rbegin(), bytes.rend(), std::identity{});
    const ByteView used = ByteView{bytes}.first(bytes.rend() - last);
    copy_bytes(used, ram_.edit(twin, used.size()));
    file.twins[block] = twin;
    if (is_watched(id)) ++backlog_;
  }
  if (is_watched(id)) unsaved_.insert(id);
}

/// Afterwards the blocks count as clean.
std::vector<PhysicalAddress> PageCache::take_twins(FileId id, const Blocks& blocks) {
  File& file = files_.at(id);
  std::vector<PhysicalAddress> twins;
  for (const std::uint64_t block : blocks) {
    if (const auto twin = file.twins.extract(block)) twins.push_back(twin.mapped());
  }
  if (is_watched(id)) backlog_ -= twins.size();
  if (file.twins.empty()) unsaved_.erase(id);
  return twins;
}

void PageCache::drop(FileId id, std::uint64_t offset, std::uint64_t end) {
  const auto& all = files_.at(id).blocks;
  Blocks blocks;
  for (auto next = all.lower_bound(offset / kBlockSize);
       offset < end && next != all.end() && next->first * kBlockSize < end; ++next) {
    blocks.push_back(next->first);
  }
  drop(id, blocks);
}

void PageCache::drop(FileId id, const Blocks& blocks) {
  if (blocks.empty()) return;
  std::vector<PhysicalAddress> frames = take_twins(id, blocks);
  for (const std::uint64_t block : blocks) {
    frames.push_back(files_.at(id).blocks.extract(block).mapped());
  }
  views_.withdraw(id, blocks);
  release(std::move(frames));
}

void PageCache::release(std::vector<PhysicalAddress> frames) {
  for (const PhysicalAddress frame : frames) {
    traps_.erase(traps_.lower_bound(frame), traps_.lower_bound(frame + kBlockSize));
  }
  frames_.give_blocks(std::move(frames));
}

void PageCache::drop_translations(FileId id, std::uint64_t offset, std::uint64_t size) {
  frames_.drop_translations(blocks_between(files_.at(id).blocks, offset, offset + size));
}

void PageCache::evict() {
  for (const auto& [id, file] : files_) {
    if (file.kind == File::Kind::segment) continue;
    write_back(id);
    drop(id, 0, UINT64_MAX);
  }
}

std::optional<bool> PageCache::lose(PhysicalAddress page) {
  const auto holds = [&](const auto& entry) { return page - entry.second < kBlockSize; };
  for (const auto& [id, file] : files_) {
    if (std::ranges::any_of(file.twins, holds)) return false;
    const auto block = std::ranges::find_if(file.blocks, holds);
    if (block == file.blocks.end()) continue;
    if (file.kind == File::Kind::segment || file.twins.contains(block->first)) return false;
    drop(id, Blocks{block->first});
    return true;
  }
  return std::nullopt;
}

void PageCache::note_trap(PhysicalAddress address, ByteView trap) {
  if (!frames_.holds_blocks(address)) return;
  traps_[address] = {without_traps(address, trap.size()), copy_of(trap)};
}

Bytes PageCache::without_traps(PhysicalAddress address, std::uint64_t size) const {
  Bytes bytes = copy_of(ram_.view(address, size));
  for (auto next = traps_.lower_bound(address); next != traps_.end(); ++next) {
    const auto& [place, trap] = *next;
    if (!fits(place - address, trap.code.size(), bytes.size())) break;
    // The program may have put other code there since.
    const ByteSpan found = ByteSpan{bytes}.subspan(place - address, trap.code.size());
    if (same_bytes(found, trap.code)) copy_bytes(trap.original, found);
  }
  return bytes;
}

}  // namespace twinvm::process
