#pragma once

// The things that a descriptor can refer to.

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "platforms/process/call.h"

namespace twinvm::process {

/// Names an open file description or a pipe. Never used twice.
using ObjectId = std::uint64_t;

/// Anything that the World holds open. Its offset is there too.
struct WorldFile {
  Handle handle = Handle::none;
  mode_t type = 0;  ///< The S_IFMT bits.

  /// Whether it is always ready, and a short read means its end.
  bool is_storage() const { return S_ISREG(type) || S_ISBLK(type) || S_ISDIR(type); }

  void serialize(auto& archive) { archive(handle, type); }
};

/// A pipe that the guest made. Both ends are its own, so the host is not involved.
struct Pipe {
  Bytes contents;
  std::uint64_t capacity = 64 * kKiB;
  unsigned readers = 0;
  unsigned writers = 0;
  bool shut = false;            ///< By shutdown, if it serves a socket.
  std::uint64_t transfers = 0;  ///< As in Description, for both ends.
  bool reset = false;           ///< The socket that wrote to it was closed with input unread.

  bool ended() const { return shut || writers == 0; }
  bool broken() const { return shut || readers == 0; }

  void serialize(auto& archive) {
    archive(contents, capacity, readers, writers, shut, transfers);
    since(2, archive, reset);
  }
};

struct PipeEnd {
  ObjectId pipe = 0;

  void serialize(auto& archive) { archive(pipe); }
};

/// One of a pair of stream sockets, which is a pipe in each direction.
struct SocketEnd {
  PipeEnd in;
  PipeEnd out;

  void serialize(auto& archive) { archive(in, out); }
};

/// A socket that is neither bound nor connected, and never will be.
struct LooseSocket {
  int domain = 0;
  int type = 0;

  void serialize(auto& archive) { archive(domain, type); }
};

/// A signalfd.
struct SignalSource {
  SignalSet wanted = 0;

  void serialize(auto& archive) { archive(wanted); }
};

/// An eventfd.
struct Counter {
  static constexpr std::uint64_t kLargest = UINT64_MAX - 1;

  std::uint64_t value = 0;
  bool semaphore = false;

  void serialize(auto& archive) { archive(value, semaphore); }
};

/// A timerfd.
struct Ticker {
  clockid_t clock = CLOCK_MONOTONIC;
  Instant next = kNever;
  Duration interval{};

  void serialize(auto& archive) { archive(clock, next, interval); }
};

/// An epoll instance.
struct WatchList {
  struct Watch {
    std::uint32_t events = 0;
    std::uint64_t data = 0;
    bool armed = true;  ///< False once EPOLLONESHOT has fired.
    /// For EPOLLET: what the guest was last told, and after how many transfers.
    std::uint32_t reported = 0;
    std::uint64_t transfers = 0;

    void serialize(auto& archive) { archive(events, data, armed, reported, transfers); }
  };

  using Key = std::pair<ObjectId, int>;  ///< A description, and the descriptor it was added by.

  std::map<Key, Watch> watches;
  Key last_reported;  ///< The next report starts after it, so that no watch starves.

  void serialize(auto& archive) { archive(watches, last_reported); }
};

/// Something in the synthetic /proc/self.
struct SelfEntry {
  std::string path;  ///< Below /proc/self.
  mode_t type = 0;
  Bytes contents;  ///< A file's text as of its opening.
  std::int64_t offset = 0;
  int thread = 0;  ///< If `path` starts in this thread's directory instead.

  void serialize(auto& archive) { archive(path, type, contents, offset, thread); }
};

/// An open file description: what duplicated descriptors share.
struct Description {
  using Object = std::variant<WorldFile, PipeEnd, SocketEnd, SignalSource, Counter, Ticker,
                              WatchList, SelfEntry, LooseSocket>;

  Object object;
  int flags = O_RDWR;           ///< As for F_GETFL.
  std::uint64_t transfers = 0;  ///< Reads and writes attempted. Each may start a new edge.

  bool path_only() const { return (flags & O_PATH) != 0; }
  bool readable() const { return !path_only() && (flags & O_ACCMODE) != O_WRONLY; }
  bool writable() const { return !path_only() && (flags & O_ACCMODE) != O_RDONLY; }
  bool blocks() const { return (flags & O_NONBLOCK) == 0; }

  template <class T>
  T* as() {
    return std::get_if<T>(&object);
  }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&object);
  }

  /// The guest's own pipes that it reads from and writes to.
  std::optional<PipeEnd> inflow() const {
    if (const auto* socket = as<SocketEnd>()) return socket->in;
    return as<PipeEnd>() != nullptr && readable() ? std::optional{*as<PipeEnd>()} : std::nullopt;
  }
  std::optional<PipeEnd> outflow() const {
    if (const auto* socket = as<SocketEnd>()) return socket->out;
    return as<PipeEnd>() != nullptr && writable() ? std::optional{*as<PipeEnd>()} : std::nullopt;
  }

  void serialize(auto& archive) { archive(object, flags, transfers); }
};

}  // namespace twinvm::process
