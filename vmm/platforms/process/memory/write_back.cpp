// Takes the guest's stores from the PageCache to their files.

#include <algorithm>

#include "base/error.h"
#include "base/reversed.h"
#include "platforms/process/call.h"
#include "platforms/process/memory/page_cache.h"
#include "world/merge.h"

namespace twinvm::process {
namespace {

/// A request carries each page twice.
constexpr std::size_t kLargestMerge = kLargestTransfer / 2;
constexpr std::size_t kBlocksPerAttempt = kTransferPerAttempt / 2 / PageCache::kBlockSize;

constexpr std::string_view kSameBytes = "both have changed the same bytes";

}  // namespace

/// Runs of pages that differ from their twins, in order.
struct PageCache::Stores {
  struct Run {
    std::uint64_t offset = 0;
    Bytes before;
    Bytes after;

    Request request(Handle handle) const {
      Request merge{.op = Op::merge,
                    .handle = handle,
                    .args = {static_cast<std::int64_t>(offset)},
                    .data = before};
      merge.data.insert(merge.data.end(), after.begin(), after.end());
      return merge;
    }
  };

  void add(std::uint64_t offset, ByteView before, ByteView after) {
    if (same_bytes(before, after)) return;
    if (runs.empty() || runs.back().offset + runs.back().after.size() != offset ||
        runs.back().after.size() == kLargestMerge) {
      runs.push_back({offset});
    }
    Run& run = runs.back();
    run.before.insert(run.before.end(), before.begin(), before.end());
    run.after.insert(run.after.end(), after.begin(), after.end());
    for (std::size_t at = 0; at < after.size() && words < 2; at += sizeof(std::uint64_t)) {
      if (twinvm::load<std::uint64_t>(before, at) != twinvm::load<std::uint64_t>(after, at))
        ++words;
    }
  }

  Blocks blocks;
  std::vector<Run> runs;
  std::size_t words = 0;  ///< Counted up to two.
};

void PageCache::write_back(std::size_t most_blocks) {
  while (!unsaved_.empty() && most_blocks != 0) {
    const std::size_t before = backlog_;
    write_back(*unsaved_.begin(), most_blocks);
    most_blocks -= before - backlog_;
  }
}

bool PageCache::drain(bool begins) {
  // Only what was there at the start counts, since other threads may keep storing.
  to_drain_ = begins ? backlog_ : std::min(to_drain_, backlog_);
  if (to_drain_ <= kBlocksPerAttempt) return false;
  write_back(kBlocksPerAttempt);
  to_drain_ -= kBlocksPerAttempt;
  return true;
}

void PageCache::write_back(FileId id, std::size_t most_blocks) {
  const File& file = files_.at(id);
  while (!file.twins.empty() && most_blocks != 0) {
    const Stores stores = collect(id, std::min(most_blocks, kBlocksPerAttempt));
    if (is_watched(id) && !stores.runs.empty()) check_company(id, stores);
    most_blocks -= stores.blocks.size();
    release(take_twins(id, stores.blocks));
    merge(file, stores);
  }
}

/// Protects the last blocks that have twins, and compares them with those.
auto PageCache::collect(FileId id, std::size_t most_blocks) -> Stores {
  File& file = files_.at(id);
  const auto count = static_cast<std::ptrdiff_t>(std::min(most_blocks, file.twins.size()));
  std::map twins(std::prev(file.twins.end(), count), file.twins.end());
  Stores stores;
  std::vector<PhysicalAddress> frames;
  for (const auto& [block, twin] : twins) {
    stores.blocks.push_back(block);
    frames.push_back(file.blocks.at(block));
    file.twins.erase(block);
  }
  // Another processor may be storing.
  views_.withdraw(id, stores.blocks);
  frames_.drop_translations(std::move(frames));

  for (const auto& [block, twin] : twins) {
    const Bytes after = without_traps(file.blocks.at(block), kBlockSize);
    for (std::uint64_t at = 0; at < kBlockSize && block * kBlockSize + at < file.seen.size;
         at += kPageSize) {
      stores.add(block * kBlockSize + at, ram_.view(twin + at, kPageSize),
                 ByteView{after}.subspan(at, kPageSize));
    }
  }
  file.twins.merge(twins);
  return stores;
}

/// Stops the run unless the stores can be made as if the guest had merely been slow.
void PageCache::check_company(FileId id, const Stores& stores) {
  hear_news();
  const File& file = files_.at(id);
  if (!stale_.contains(id) && !file.seen.is(Sighting::held)) return;

  const Sighting seen = survey(file, false, stores.words > 1);
  if (seen.is(Sighting::distant)) fail_shared(file, "the nested host cannot share its memory");
  if (seen.is(Sighting::restless)) {
    fail_shared(file, "it could see the program's stores in another order");
  }
  if (!stale_.contains(id)) return;
  // Without a lock, the stores may rest on any byte that the guest has read.
  const bool may_rest_on_old_bytes = seen.is(Sighting::mapped) && !seen.is(Sighting::locked);
  if (may_rest_on_old_bytes && !changed_outside(file).empty()) {
    fail_shared(file, "both have changed it at the same time");
  }
  const Reader read_file = reader_of(world_, file.reader(), file.path);
  for (const Stores::Run& run : stores.runs) {
    const Bytes present = read_file(run.offset, run.after.size());
    const Request request = run.request(Handle::none);
    if (world::Merge{request, UINT64_MAX}.conflicts_with(present)) {
      fail_shared(file, kSameBytes);
    }
  }
}

void PageCache::merge(const File& file, const Stores& stores) {
  const auto writer = std::ranges::find_if(file.handles, [](auto entry) { return entry.second; });
  for (const Stores::Run& run : Reversed{stores.runs}) {
    const std::int64_t result =
        writer == file.handles.end() ? -EBADF : world_.call(run.request(writer->first)).result;
    if (result == world::kMergeConflict) fail_shared(file, kSameBytes);
    if (result < 0) {
      throw MappingFailure{fmt::format("cannot write the mapped file {}: {}", file.path,
                                       describe_errno(static_cast<int>(-result)))};
    }
  }
}

}  // namespace twinvm::process
