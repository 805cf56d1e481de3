#include "storage/replay/echo.h"

#include <algorithm>

namespace twinvm::replay {

void Echo::observe(std::uint64_t position, const Request& request, const Reply& reply) {
  if (position < seen_) return;
  seen_ = position + 1;
  const auto stream = streams_.find(request.handle);
  if (stream == streams_.end() || reply.result < 0) return;
  if (request.op == Op::write) {
    const std::size_t count = std::min<std::size_t>(reply.result, request.data.size());
    print_(stream->second, ByteView{request.data}.first(count));
  } else if (request.op == Op::open && request.path.empty()) {
    // That is /dev/stdout, where it led to a file.
    streams_[Handle{reply.result}] = stream->second;
  } else if (request.op == Op::close) {
    streams_.erase(stream);
  }
}

}  // namespace twinvm::replay
