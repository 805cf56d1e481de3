#pragma once

#include <deque>

#include "base/format/version.h"
#include "world/custody.h"
#include "world/file.h"

namespace twinvm::world {

/// Reads and writes a pipe, terminal, socket or device without blocking, and without setting
/// O_NONBLOCK on a description that other processes share. What was read can be put back.
class Stream {
 public:
  enum class Kind {
    bytes,     ///< A pipe, a stream socket, or a harmless device such as /dev/null.
    terminal,  ///< A read ends with its line, and an empty one is an end of file.
    packets,
    device,  ///< Any other. What its reads and writes do is unknown.
  };

  /// The file must outlive the stream.
  explicit Stream(const File& file);

  Kind kind() const { return kind_; }
  int descriptor() const { return fd_; }

  /// Takes up to `size` bytes, or one whole packet however large it is.
  Reply take(std::size_t size);
  /// For a pipe. It shows what `take` would give, or the start of that.
  Reply peek(std::size_t size) const;
  void put_back(Kept taken);

  bool has_put_back() const { return !put_back_.empty(); }

  /// How far the input has got.
  struct Progress {
    std::uint64_t taken = 0;  ///< From the host.
    bool ended = false;
    std::deque<Bytes> put_back;
    Bytes head;  ///< The first bytes that were taken.
    Bytes next;  ///< Those that were waiting.

    void serialize(auto& archive) {
      archive(taken, ended, put_back);
      since(2, archive, head, next);
    }
  };
  Progress progress() const;
  void continue_from(const Progress& progress, Custody& custody);
  std::int64_t taken() const { return static_cast<std::int64_t>(taken_); }

  /// For a pipe that stands in for another. Makes `take` throw an Error with this message if it
  /// turns out not to go on with the `next` bytes, or to start all over again.
  void put_on_trial(Bytes next, std::string message);
  bool on_trial() const { return !verdict_.empty(); }

  /// What FIONREAD should say, given what the host says.
  std::size_t available(std::size_t on_host) const;

  /// Writes what fits now. Returns the count or a negated errno.
  std::int64_t write(ByteView bytes);

 private:
  Reply take_put_back(std::size_t size);
  Reply take_from_host(std::size_t size);
  void end_trial();
  bool ready(short events) const;
  int private_descriptor();

  int fd_;
  mode_t type_;
  Kind kind_;
  bool tried_reopening_ = false;
  Fd reopened_;
  std::deque<Kept> put_back_;
  std::uint64_t taken_ = 0;
  bool ended_ = false;
  Bytes head_;
  Bytes next_;
  std::string verdict_;
};

/// Whether this is /dev/null, /dev/zero or one of the random devices.
bool is_harmless_device(const struct stat& status);

}  // namespace twinvm::world
