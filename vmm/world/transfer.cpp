#include "world/transfer.h"

#include <fcntl.h>

#include "base/address.h"
#include "base/finally.h"
#include "world/file.h"

namespace twinvm::world {
namespace {

bool is_read(const Request& request) { return request.op == Op::read || request.op == Op::read_at; }

ssize_t read_as_asked(int fd, const Request& request, void* to, std::size_t size) {
  return request.op == Op::read ? ::read(fd, to, size) : ::pread(fd, to, size, request.args[1]);
}

std::int64_t write_as_asked(int fd, const Request& request, ByteView bytes) {
  return result_of(request.op == Op::write
                       ? ::write(fd, bytes.data(), bytes.size())
                       : ::pwrite(fd, bytes.data(), bytes.size(), request.args[0]));
}

Reply transfer_plainly(int fd, const Request& request) {
  if (!is_read(request)) return {write_as_asked(fd, request, request.data)};
  return fill(transfer_size(request.args[0]),
              [&](char* to, std::size_t room) { return read_as_asked(fd, request, to, room); });
}

/// Through a buffer that is aligned as well, or as badly, as the guest's.
Reply transfer_directly(int fd, const Request& request) {
  const std::size_t size = is_read(request) ? transfer_size(request.args[0]) : request.data.size();
  Bytes space(size + kPageSize);
  const auto start = reinterpret_cast<std::uintptr_t>(space.data());
  const ByteSpan buffer = ByteSpan{space}.subspan((request.args[2] - start) % kPageSize, size);
  if (!is_read(request)) {
    copy_bytes(request.data, buffer);
    return {write_as_asked(fd, request, buffer)};
  }
  const ssize_t count = read_as_asked(fd, request, buffer.data(), size);
  return count < 0 ? Reply{-errno} : reply_with(buffer.first(count));
}

}  // namespace

Reply transfer_on_host(int fd, const Request& request) {
  const bool direct = request.args[2] != 0;
  if (!direct) {
    // An inherited descriptor may have O_DIRECT, which shows only now.
    Reply reply = transfer_plainly(fd, request);
    if (reply.result != -EINVAL) return reply;
  }
  const int flags = ::fcntl(fd, F_GETFL);
  if (!direct && (flags & O_DIRECT) == 0) return {-EINVAL};
  if (::fcntl(fd, F_SETFL, direct ? flags | O_DIRECT : flags & ~O_DIRECT) < 0) return {-errno};
  const Finally put_back{[&] { ::fcntl(fd, F_SETFL, flags); }};
  return direct ? transfer_directly(fd, request) : transfer_plainly(fd, request);
}

}  // namespace twinvm::world
