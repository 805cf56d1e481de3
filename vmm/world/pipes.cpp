#include "world/pipes.h"

#include <fcntl.h>
#include <poll.h>

#include <array>

#include "base/error.h"
#include "base/fd.h"

namespace twinvm::world {

std::optional<PipeState> peek_pipe(int reader) {
  PipeState state{.capacity = ::fcntl(reader, F_GETPIPE_SZ)};
  std::array<int, 2> ends{};
  if (state.capacity < 0 || ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) < 0) return std::nullopt;
  const Fd out{ends[0]};
  const Fd in{ends[1]};
  if (::fcntl(in.get(), F_SETPIPE_SZ, state.capacity) < 0) return std::nullopt;

  // This comes first, so that no bytes are missed which a last writer leaves.
  pollfd entry{.fd = reader};
  state.hung_up = ::poll(&entry, 1, 0) > 0 && (entry.revents & POLLHUP) != 0;
  const ssize_t count = ::tee(reader, in.get(), state.capacity, SPLICE_F_NONBLOCK);
  if (count < 0 && errno != EAGAIN) return std::nullopt;
  state.has_writer = count != 0 && !state.hung_up;
  state.waiting.resize(std::max<ssize_t>(count, 0));
  for (ByteSpan rest = state.waiting; !rest.empty();) {
    const ssize_t got = ::read(out.get(), rest.data(), rest.size());
    if (got <= 0) return std::nullopt;
    rest = rest.subspan(got);
  }
  return state;
}

void refill_pipe(int writer, const PipeState& state, std::string_view what) {
  checked(::fcntl(writer, F_SETPIPE_SZ, state.capacity), what);
  write_all(writer, state.waiting, what);
}

}  // namespace twinvm::world
