#pragma once

// The things that a descriptor can refer to.

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "platforms/process/call.h"

namespace twinvm::process {

/// Anything that the World holds open. Its offset is there too.
struct WorldFile {
  Handle handle = Handle::none;
  mode_t type = 0;  ///< The S_IFMT bits.

  /// Whether it is always ready, and a short read means its end.
  bool is_storage() const { return S_ISREG(type) || S_ISBLK(type) || S_ISDIR(type); }

  /// For /proc, which lists the guest's processes after the host's entries: the last that it has.
  std::optional<int> listed_process;

  void serialize(auto& archive) {
    archive(handle, type);
    since(2, archive, listed_process);
  }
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

/// One of the socket pairs of version 1, which are a pipe in each direction.
struct SocketEnd {
  PipeEnd in;
  PipeEnd out;

  void serialize(auto& archive) { archive(in, out); }
};

/// One of the guest's Sockets.
struct SocketRef {
  ObjectId socket = 0;

  void serialize(auto& archive) { archive(socket); }
};

/// A side of one of the guest's own Terminals.
struct TerminalEnd {
  ObjectId terminal = 0;
  bool master = false;

  void serialize(auto& archive) { archive(terminal, master); }
};

/// A pidfd.
struct ProcessHandle {
  int id = 0;
  ObjectId events = 0;  ///< Tells it from a later process with that id.

  static ProcessHandle of(const Process& process);
  /// Null once it has been waited for.
  Process* find(const ProcessTree& tree) const;

  void serialize(auto& archive) { archive(id, events); }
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

  /// The watches that may have something to report. Any other is put here by its next change.
  std::set<Key> candidates;

  void serialize(auto& archive) {
    archive(watches, last_reported);
    since(2, archive, candidates);
  }
};

/// Something in the directory that one of the guest's processes has in /proc.
struct SelfEntry {
  std::string path;  ///< Below that directory.
  mode_t type = 0;
  Bytes contents;  ///< A file's text as of its opening.
  std::int64_t offset = 0;
  int thread = 0;  ///< If `path` starts in this thread's directory instead.

  int process = 0;  ///< In version 1 it is 0, for the only one.

  void serialize(auto& archive) {
    archive(path, type, contents, offset, thread);
    since(2, archive, process);
  }
};

/// An open file description: what duplicated descriptors share.
struct Description {
  using Object = std::variant<WorldFile, PipeEnd, SocketEnd, SignalSource, Counter, Ticker,
                              WatchList, SelfEntry, SocketRef, TerminalEnd, ProcessHandle>;

  Object object;
  int flags = O_RDWR;           ///< As for F_GETFL.
  std::uint64_t transfers = 0;  ///< Reads and writes attempted. Each may start a new edge.

  ObjectId id = 0;  ///< It is kept under this, so it is not saved.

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

  /// The objects that are notified when it may have become ready. None for one that has to be
  /// asked.
  std::vector<ObjectId> subjects() const {
    if (const auto* pair = as<SocketEnd>()) return {pair->in.pipe, pair->out.pipe};
    if (const auto* end = as<PipeEnd>()) return {end->pipe};
    if (const auto* ref = as<SocketRef>()) return {ref->socket};
    if (const auto* end = as<TerminalEnd>()) return {end->terminal};
    if (const auto* handle = as<ProcessHandle>()) return {handle->events};
    return as<WorldFile>() != nullptr ? std::vector<ObjectId>{} : std::vector{id};
  }

  void serialize(auto& archive) { archive(object, flags, transfers); }
};

}  // namespace twinvm::process
