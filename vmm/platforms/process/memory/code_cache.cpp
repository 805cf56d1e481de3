#include "platforms/process/memory/code_cache.h"

#include <sys/stat.h>

#include "backends/x86/decoder.h"
#include "platforms/process/memory/mapped_bytes.h"

namespace twinvm::process {
namespace {

/// No file system has a coarser clock.
constexpr Duration kSettlingTime = 2s;

/// Visits each run of the blocks from `offset` to `end` that are not `done`.
void for_each_gap(const auto& done, std::uint64_t offset, std::uint64_t end, auto&& visit) {
  const std::uint64_t last = round_up(end, CodeCache::kBlockSize) / CodeCache::kBlockSize;
  for (std::uint64_t first = offset / CodeCache::kBlockSize; offset < end && first < last;
       ++first) {
    std::uint64_t next = first;
    while (next < last && !done.contains(next)) ++next;
    if (next != first) visit(std::exchange(first, next), next);
  }
}

}  // namespace

CodeId CodeCache::open(World& world, Handle handle, const Scope& scope) {
  const Reply reply = world.call({.op = Op::stat, .handle = handle});
  if (reply.result < 0) throw cannot_read("of a program", reply.result);
  const auto status = twinvm::load<struct stat>(reply.data);
  Stamp stamp{{status.st_dev, status.st_ino},
              static_cast<std::uint64_t>(status.st_size),
              to_duration(status.st_ctim),
              scope.linked_statically};
  if (!known_.contains(stamp)) {
    const Duration now{world.call({.op = Op::clock, .args = {CLOCK_REALTIME}}).result};
    if (std::chrono::abs(now - stamp.changed) < kSettlingTime) stamp.only_by = handle;
  }
  const CodeId id = known_.try_emplace(stamp, CodeId{++opened_}).first->second;
  files_.try_emplace(id, File{stamp, scope}).first->second.opened = opened_;
  return id;
}

void CodeCache::load(CodeId id, const Reader& read, std::uint64_t offset, std::uint64_t end) {
  File& file = files_.at(id);
  for_each_gap(file.blocks, offset, std::min(end, size(id)), [&](auto first, auto next) {
    // One at a time, so that the monitor's own buffers stay small and warm.
    for (; first < next; ++first) {
      const Bytes bytes = read(first * kBlockSize, kBlockSize);
      const PhysicalAddress block = file.blocks[first] = frames_.take_block();
      copy_bytes(bytes, ram_.edit(block, bytes.size()));
    }
  });
}

PhysicalAddress CodeCache::place(CodeId id, std::uint64_t offset) const {
  return files_.at(id).blocks.at(offset / kBlockSize) + offset % kBlockSize;
}

void CodeCache::drop_translations(CodeId id, std::uint64_t offset, std::uint64_t size) {
  frames_.drop_translations(blocks_between(files_.at(id).blocks, offset, offset + size));
}

/// Blocks that were loaded together mostly follow one another in RAM, and are searched as one.
void CodeCache::search(File& file, const Reader& read, std::uint64_t first, std::uint64_t end) {
  for (std::uint64_t next = first; first < end; first = next) {
    const PhysicalAddress start = file.blocks.at(first);
    while (next < end && file.blocks.at(next) == start + (next - first) * kBlockSize)
      file.searched.insert(next++);
    const ByteView contents =
        ram_.view(start, std::min(next * kBlockSize, file.stamp.size) - first * kBlockSize);
    for (Rewrite& found : find_file_rewrites(read, first * kBlockSize, contents, file.scope)) {
      file.rewrites[found.position] = {std::move(found.original), std::move(found.trap)};
    }
  }
}

std::vector<Rewrite> CodeCache::rewrites(CodeId id, const Reader& read, std::uint64_t offset,
                                         std::uint64_t end) {
  File& file = files_.at(id);
  for_each_gap(file.searched, offset, std::min(end, size(id)),
               [&](auto first, auto next) { search(file, read, first, next); });
  std::vector<Rewrite> found;
  for (auto next = file.rewrites.lower_bound(offset - std::min(offset, x86::kLongestInstruction));
       next != file.rewrites.end() && next->first < end; ++next) {
    found.push_back({next->first, next->second.first, next->second.second});
  }
  return found;
}

void CodeCache::sweep(const std::set<CodeId>& used, std::size_t spared) {
  std::multimap<std::uint64_t, CodeId, std::greater<>> unused;
  for (const auto& [id, file] : files_) {
    // The last may be about to be mapped.
    if (used.contains(id) || file.opened == opened_) continue;
    unused.emplace(file.stamp.only_by == Handle::none ? file.opened : 0, id);
  }
  for (const auto& [opened, id] : unused) {
    if (opened != 0 && spared != 0 && spared-- != 0) continue;
    const File file = std::move(files_.extract(id).mapped());
    known_.erase(file.stamp);
    frames_.give_blocks(blocks_between(file.blocks, 0, UINT64_MAX));
  }
  next_sweep_ = files_.size() + kSpared;
}

auto CodeCache::origin_of(PhysicalAddress page) const -> std::optional<Origin> {
  for (const auto& [id, file] : files_) {
    for (const auto& [number, block] : file.blocks) {
      if (page - block < kBlockSize) return Origin{id, number * kBlockSize + (page - block)};
    }
  }
  return std::nullopt;
}

}  // namespace twinvm::process
