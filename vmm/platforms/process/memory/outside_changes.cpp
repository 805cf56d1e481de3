// Keeps the PageCache in step with what other processes do to its files.

#include <sys/stat.h>

#include "base/error.h"
#include "platforms/process/memory/page_cache.h"
#include "platforms/process/time/clocks.h"

namespace twinvm::process {
namespace {

/// How long a guest that makes no calls runs without meeting its files: while another process has
/// one of them open, and otherwise.
constexpr Duration kTickInCompany = 20ms;
constexpr Duration kTickAlone = 500ms;
/// What each block that a tick writes adds to that, so that a busy guest still gets its work done.
constexpr Duration kTickPerBlock = 4ms;
/// A slow host needs longer too, or each tick would drop a block before the guest could use it.
constexpr int kTickPerReload = 4;

constexpr int kReadsForRest = 16;

}  // namespace

/// Learns the file's size, and has the World watch it.
void PageCache::look_at(FileId id, bool after_own_change) {
  File& file = files_.at(id);
  const bool watched = is_watched(id);
  if (watched && heard_ == 0) hear_news();
  const Reply reply = world_.call({.op = watched ? Op::watch : Op::stat,
                                   .handle = file.reader(),
                                   .args = {watched && after_own_change ? 1 : 0}});
  if (reply.result < 0) throw cannot_read(file.path, reply.result);
  const std::uint64_t old_size = file.seen.size;
  file.seen =
      watched ? twinvm::load<Sighting>(reply.data)
              : Sighting{static_cast<std::uint64_t>(twinvm::load<struct stat>(reply.data).st_size)};
  file.current = true;
  if (file.seen.size < old_size) views_.cut(id, file.seen.size);
  if (watched && (next_tick_ == kNever || file.seen.is(Sighting::held))) {
    const Duration period = file.seen.is(Sighting::held) ? kTickInCompany : kTickAlone;
    next_tick_ = std::min(next_tick_, monotonic_now(world_) + period);
  }
}

void PageCache::reload(FileId id, std::uint64_t offset) {
  const Instant start = monotonic_now(world_);
  look_at(id);
  if (offset < files_.at(id).seen.size) load(id, offset / kBlockSize);
  reload_time_ = std::max(reload_time_, monotonic_now(world_) - start);
}

Sighting PageCache::survey(const File& file, bool certain, bool wants_rest) {
  const Reply reply = world_.call(
      {.op = Op::survey, .handle = file.reader(), .args = {certain ? 1 : 0, wants_rest ? 1 : 0}});
  return reply.result < 0 ? file.seen : twinvm::load<Sighting>(reply.data);
}

void PageCache::hear_news() {
  const Reply reply = world_.call({.op = Op::news, .args = {heard_}});
  heard_ = reply.result;
  const auto doubt = [&](FileId id) {
    if (files_.contains(id) && is_watched(id) && files_.at(id).current) stale_.insert(id);
  };
  for (const Handle handle : load_all<Handle>(reply.data)) {
    if (handle == Handle::none) {
      for (const auto& [id, file] : files_) doubt(id);
    } else if (const auto found = handles_.find(handle); found != handles_.end()) {
      doubt(found->second.id);
    }
  }
}

void PageCache::drop_stale() {
  while (!stale_.empty()) {
    const FileId id = *stale_.begin();
    write_back(id);
    drop(id, 0, UINT64_MAX);
    files_.at(id).current = false;
    stale_.erase(id);
  }
}

void PageCache::catch_up() {
  if (!std::exchange(news_wanted_, false) || watched_ == 0) return;
  hear_news();
  drop_stale();
}

Instant PageCache::next_tick(bool idle) const {
  if (!idle) return next_tick_;
  return backlog_ != 0 ? Instant{} : kNever;
}

void PageCache::tick(Instant now, bool idle) {
  if (watched_ == 0 || now < next_tick(idle)) return;
  const bool begins = next_tick_ != Instant{};
  if (begins) tick_blocks_ = static_cast<std::int64_t>(backlog_);
  if (drain(begins)) {
    next_tick_ = Instant{};
    return;
  }
  write_back();
  const bool company = std::ranges::any_of(
      files_, [](const auto& entry) { return entry.second.seen.is(Sighting::held); });
  next_tick_ = now + (company ? kTickInCompany : kTickAlone) + tick_blocks_ * kTickPerBlock +
               kTickPerReload * std::exchange(reload_time_, {});
}

/// Reads until two copies agree, so that the guest sees a state that the file really had.
Bytes PageCache::read_at_rest(const File& file, std::uint64_t first, std::uint64_t count) {
  Bytes bytes = read(file, first, count);
  for (int reads = 1; reads < kReadsForRest; ++reads) {
    if (const Bytes last = std::exchange(bytes, read(file, first, count)); last == bytes) {
      return bytes;
    }
  }
  // A write is torn for a native mapping too.
  if (survey(file, true, false).is(Sighting::mapped)) fail_shared(file, "it keeps changing it");
  return bytes;
}

/// The blocks that the file no longer holds as they were read.
auto PageCache::changed_outside(const File& file) -> Blocks {
  Blocks changed;
  for (const auto& [block, frame] : file.blocks) {
    const auto twin = file.twins.find(block);
    const Bytes known = without_traps(twin != file.twins.end() ? twin->second : frame, kBlockSize);
    const Bytes present = read(file, block, 1);
    if (!same_bytes(present, ByteView{known}.first(present.size()))) changed.push_back(block);
  }
  return changed;
}

void PageCache::require_solitude(FileId id, std::string_view why) {
  const File& file = files_.at(id);
  if (!is_watched(id)) return;
  hear_news();
  if (file.current && !stale_.contains(id) && !file.seen.is(Sighting::held)) return;
  if (survey(file, true, false).is(Sighting::mapped)) fail_shared(file, why);
}

void PageCache::fail_shared(const File& file, std::string_view why) {
  throw MappingFailure{
      fmt::format("stopped before writing to {}: another process is using this mapped file, and {}",
                  file.path, why)};
}

}  // namespace twinvm::process
