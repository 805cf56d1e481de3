#pragma once

// The one format of everything that TwinVM stores: a header and then chunks, written and read in
// one pass. docs/formats.md has the layout.

#include <functional>
#include <optional>
#include <string>

#include "base/checksum.h"
#include "base/error.h"
#include "base/format/version.h"

namespace twinvm::state {

enum class Content : std::uint32_t { checkpoint = 1, recording, golden_run, standby_log };

/// Four letters that say what a chunk holds.
using Tag = std::uint32_t;

constexpr Tag tag(std::string_view letters) {
  return letters[0] | letters[1] << 8 | letters[2] << 16 | letters[3] << 24;
}

struct Chunk {
  Tag tag = 0;
  Bytes data;
};

/// Takes all the bytes, or throws.
using Sink = std::function<void(ByteView)>;
/// Fills the buffer, and gives fewer bytes only at the end.
using Source = std::function<std::size_t(ByteSpan)>;

// None of these owns its descriptor or its bytes. `name` is for messages.
Sink sink_of(int fd, std::string name);
Sink sink_of(Bytes& bytes);
Source source_of(int fd, std::string name);
Source source_of(ByteView bytes);

/// zstd's levels. On data that hardly compresses, the quick one takes a sixth of the time.
/// The least one removes little more than long runs, at nearly the speed of a copy.
enum class Effort { usual = 1, quick = -5, least = -200 };

class Writer {
 public:
  Writer(Sink sink, Content content, Effort effort = Effort::usual,
         std::uint32_t version = kFormatVersion);

  void write(Tag tag, ByteView data);

  /// Without this, a reader finds the stream truncated.
  void finish();

 private:
  Sink sink_;
  Effort effort_;
  Checksum chain_ = 0;
};

/// The stream is not as it was written. The chunks that were read before this are good.
class Damaged : public Error {
 public:
  Damaged(const std::string& message, bool truncated) : Error(message), truncated_(truncated) {}
  bool truncated() const { return truncated_; }

 private:
  bool truncated_;
};

/// Reads no further than the end of its stream. Everything throws Damaged.
class Reader {
 public:
  /// Throws a plain Error for another kind of content, or a newer format.
  Reader(Source source, Content content, std::string name);

  /// Of the format in which its chunks were written.
  std::uint32_t version() const { return version_; }

  /// Nothing at the end.
  std::optional<Chunk> next();

  /// The next chunk, which must have this tag.
  Bytes expect(Tag tag);

  [[noreturn]] void damaged(std::string_view how) const;

 private:
  void fill(ByteSpan buffer);

  Source source_;
  std::string name_;
  Checksum chain_ = 0;
  std::uint32_t version_ = 0;
  bool ended_ = false;
};

}  // namespace twinvm::state
