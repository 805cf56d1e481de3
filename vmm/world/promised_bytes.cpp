#include "world/promised_bytes.h"

#include <algorithm>

namespace twinvm::world {
namespace {

/// Each read looks through them all. With more, it had better wait for the follower.
constexpr std::size_t kMostReadBack = 256;

}  // namespace

void PromisedBytes::add(const File& file, const Request& request, bool exact) {
  Write& write = writes_.emplace_back(Write{file.identity(), request.args[0]});
  if (!exact || writes_.size() > kMostReadBack) return;
  write.bytes = request.data;
  write.sum = checksum(request.data, write.offset);
}

std::optional<Reply> PromisedBytes::read_back(File& file, const Request& request) const {
  if (writes_.size() > kMostReadBack) return std::nullopt;
  Reply reply = file.perform(request);
  // Where the file ends, a promise may make it longer.
  if (reply.result != request.args[0]) return std::nullopt;
  const std::int64_t start = request.args[1];
  for (const Write& write : writes_) {
    if (write.file != file.identity()) continue;
    if (write.bytes.empty()) return std::nullopt;
    const std::int64_t from = std::max(start, write.offset);
    const std::int64_t to = std::min(start + reply.result, write.offset + std::ssize(write.bytes));
    if (from >= to) continue;
    copy_bytes(ByteView{write.bytes}.subspan(from - write.offset, to - from),
               ByteSpan{reply.data}.subspan(from - start));
    // Both replicas would believe a damaged copy.
    if (checksum(write.bytes, write.offset) != write.sum) return std::nullopt;
    reply.sum = checksum(reply.data);
  }
  return reply;
}

}  // namespace twinvm::world
