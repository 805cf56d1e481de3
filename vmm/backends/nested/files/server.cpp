#include "backends/nested/files/server.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "backends/nested/files/message.h"
#include "backends/nested/files/operations.h"
#include "base/error.h"
#include "base/poller.h"

namespace twinvm::nested::files {
namespace {

constexpr Duration kLockRetry = 10ms;

using Session = std::unique_ptr<fuse_session, decltype(&fuse_session_destroy)>;

/// Writes a whole reply. If the other side has gone, reading will tell.
ssize_t write_reply(int stream, iovec* parts, int count, void* /*served*/) {
  Bytes reply;
  for (const iovec& part : std::span{parts, static_cast<std::size_t>(count)}) {
    const auto* bytes = static_cast<const std::uint8_t*>(part.iov_base);
    reply.insert(reply.end(), bytes, bytes + part.iov_len);
  }
  for (ByteView rest = reply; !rest.empty();) {
    const ssize_t sent = TEMP_FAILURE_RETRY(::send(stream, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent < 0) break;
    rest = rest.subspan(sent);
  }
  return std::ssize(reply);
}

Session open_session(Served& served, const Fd& stream) {
  std::string name = "twinvm";
  std::array words{name.data()};
  fuse_args arguments{.argc = words.size(), .argv = words.data()};
  const fuse_lowlevel_ops table = operations();
  Session session{fuse_session_new(&arguments, &table, sizeof table, &served),
                  fuse_session_destroy};
  fuse_opt_free_args(&arguments);

  // Requests are handed to the session, so it never reads.
  const fuse_custom_io io{.writev = write_reply,
                          .read = [](int, void*, std::size_t, void*) -> ssize_t { return -1; }};
  if (!session ||
      fuse_session_custom_io(session.get(), &io, duplicate(stream.get()).release()) != 0) {
    fail("cannot start a FUSE session");
  }
  return session;
}

void serve(const Fd& stream, bool uncached) {
  Served served;
  served.uncached = uncached;
  const Session session = open_session(served, stream);
  Bytes request(kLargestMessage);
  for (bool open = true; open;) {
    Poller poller;
    poller.watch(stream.get(), POLLIN, [&](int) {
      const fuse_buf buffer{.size = read_message(stream.get(), request), .mem = request.data()};
      open = buffer.size > 0;
      if (open) fuse_session_process_buf(session.get(), &buffer);
    });
    poller.wait_until(served.locks.waiting() ? Clock::now() + kLockRetry : kNever);
    served.locks.retry();
  }
}

/// Every file that the kernel inside remembers takes a descriptor.
void allow_many_descriptors() {
  rlimit limit{};
  checked(::getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Server::Server(Fd stream, bool uncached) : stream_(std::move(stream)) {
  ::umask(0);
  allow_many_descriptors();
  thread_ = std::thread{[this, uncached] {
    try {
      serve(stream_, uncached);
    } catch (const std::exception& error) {
      say(fmt::format("cannot serve files to the nested host: {}", error.what()));
    }
    ::shutdown(stream_.get(), SHUT_RDWR);
  }};
}

Server::~Server() {
  ::shutdown(stream_.get(), SHUT_RDWR);
  thread_.join();
}

}  // namespace twinvm::nested::files
