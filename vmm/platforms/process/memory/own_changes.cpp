// Keeps the PageCache in step with what the guest does through descriptors.

#include <fcntl.h>
#include <linux/falloc.h>

#include "platforms/process/memory/page_cache.h"

namespace twinvm::process {
namespace {

/// Whether another process could take the request as its cue to look at a file.
bool tells_outside(Op op) {
  constexpr std::array kSilent{Op::clock,   Op::random, Op::take_events, Op::poll,   Op::read,
                               Op::read_at, Op::seek,   Op::list,        Op::inspect};
  return std::ranges::count(kSilent, op) == 0;
}

/// Whether the reply could tell the guest that another process has changed a file.
bool hears_from_outside(Op op) {
  constexpr std::array kDeaf{Op::clock, Op::random, Op::write, Op::write_at, Op::close, Op::seek};
  return std::ranges::count(kDeaf, op) == 0;
}

bool changes_contents(Op op) {
  return op == Op::write || op == Op::write_at || op == Op::truncate || op == Op::allocate;
}

bool reads_contents(const Request& request) {
  return request.op == Op::read || request.op == Op::read_at ||
         (request.op == Op::seek && request.args[1] >= SEEK_DATA);
}

}  // namespace

Reply PageCache::call(Request request) {
  const Op op = request.op;
  const bool truncates = op == Op::open && (request.args[0] & O_TRUNC) != 0;
  if (tells_outside(op)) write_back();
  if (hears_from_outside(op)) want_news();
  if (op == Op::close) handles_.erase(request.handle);
  if (changes_contents(op) || reads_contents(request)) {
    if (const auto id = cached_behind(request.handle)) {
      write_back(*id);
      if (changes_contents(op)) return change(*id, request);
    }
  }

  Reply reply = world_.call(std::move(request));
  if (reply.result < 0) return reply;
  if (op == Op::create_anonymous) handles_[Handle{reply.result}].anonymous = true;
  if (const auto id = truncates ? cached_behind(Handle{reply.result}) : std::nullopt) {
    drop(*id, 0, UINT64_MAX);
    look_at(*id, true);
  }
  return reply;
}

std::optional<FileId> PageCache::cached_behind(Handle handle) {
  if (files_.empty()) return std::nullopt;
  auto found = handles_.find(handle);
  if (found == handles_.end()) {
    found = handles_.emplace(handle, Target{identify(world_, handle).value_or(FileId{})}).first;
  } else if (found->second.anonymous && found->second.id == FileId{}) {
    found->second.id = identify(world_, handle).value_or(FileId{});
  }
  return files_.contains(found->second.id) ? std::optional{found->second.id} : std::nullopt;
}

/// The blocks that the request touches are dropped, to be read again when they are wanted.
Reply PageCache::change(FileId id, const Request& request) {
  const File& file = files_.at(id);
  if (is_watched(id)) hear_news();
  Reply reply = world_.call(request);
  const std::uint64_t old_size = file.seen.size;
  look_at(id, true);
  // A write under O_APPEND lands at the end, whatever its offset.
  if (file.seen.size != old_size) drop(id, std::min(old_size, file.seen.size), UINT64_MAX);

  const auto& args = request.args;
  if (request.op == Op::allocate && (args[0] & ~FALLOC_FL_KEEP_SIZE) != 0) {
    const bool shifts = (args[0] & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) != 0;
    drop(id, args[1], shifts ? UINT64_MAX : static_cast<std::uint64_t>(args[1]) + args[2]);
  } else if (request.op == Op::write_at && reply.result > 0) {
    drop(id, args[0], static_cast<std::uint64_t>(args[0]) + reply.result);
  } else if (request.op == Op::write && reply.result > 0 && !file.blocks.empty()) {
    const std::int64_t end =
        world_.call({.op = Op::seek, .handle = request.handle, .args = {0, SEEK_CUR}}).result;
    end < reply.result ? drop(id, 0, UINT64_MAX) : drop(id, end - reply.result, end);
  }
  return reply;
}

}  // namespace twinvm::process
