#include "backends/nested/loan.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/error.h"

namespace twinvm::nested {
namespace {

mode_t type_of(const Fd& source) {
  struct stat status {};
  checked(::fstat(source.get(), &status), "fstat");
  return status.st_mode & S_IFMT;
}

bool is_stream_socket(const Fd& source) {
  int type = 0;
  socklen_t size = sizeof type;
  return ::getsockopt(source.get(), SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

}  // namespace

bool Loan::is_possible(const Fd& source) {
  // A file of /proc has no size, and may not say the same twice.
  struct stat status {};
  checked(::fstat(source.get(), &status), "fstat");
  return S_ISFIFO(status.st_mode) || (S_ISREG(status.st_mode) && status.st_blocks > 0) ||
         is_stream_socket(source);
}

ssize_t Loan::peek(const Fd& source, ByteSpan buffer) const {
  const int fd = source.get();
  switch (type_of(source)) {
    case S_IFSOCK: return ::recv(fd, buffer.data(), buffer.size(), MSG_PEEK | MSG_DONTWAIT);
    case S_IFREG: return ::pread(fd, buffer.data(), buffer.size(), ::lseek(fd, 0, SEEK_CUR));
    default:
      const ssize_t count = ::tee(fd, copy_.writer.get(), buffer.size(), SPLICE_F_NONBLOCK);
      // A pipe of packets gives one for each read.
      for (ssize_t done = 0; done < count;)
        done += checked(::read(copy_.reader.get(), &buffer[done], count - done), "a pipe");
      return count;
  }
}

ssize_t Loan::lend(const Fd& source, ByteSpan buffer) {
  const ssize_t count = peek(source, buffer);
  if (count > 0) lent_ = copy_of(buffer.first(count));
  return count;
}

void Loan::settle(const Fd& source, std::size_t count) {
  Bytes taken(count);
  pollfd ready{source.get(), POLLIN};
  std::size_t done = 0;
  while (done < count && TEMP_FAILURE_RETRY(::poll(&ready, 1, 0)) == 1) {
    const ssize_t part = TEMP_FAILURE_RETRY(::read(source.get(), &taken[done], count - done));
    if (part <= 0) break;
    done += part;
  }
  if (done < count || !same_bytes(taken, ByteView{lent_}.first(count))) {
    fail("another process is reading the same input, which the nested host cannot share");
  }
  lent_.erase(lent_.begin(), lent_.begin() + std::ssize(taken));
}

}  // namespace twinvm::nested
