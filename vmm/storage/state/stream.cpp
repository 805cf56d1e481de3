#include "storage/state/stream.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/fd.h"

namespace twinvm::state {
namespace {

constexpr std::array<char, 8> kMagic{'T', 'w', 'i', 'n', 'V', 'M', '\r', '\n'};
constexpr Tag kEnd = tag("end.");
constexpr std::uint64_t kLargestChunk = 2 * kGiB;

struct StreamHeader {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kFormatVersion;
  Content content{};
  Checksum sum = 0;
};

struct ChunkHeader {
  Tag tag = 0;
  std::uint32_t packed_size = 0;
  std::uint64_t size = 0;
  Checksum data_sum = 0;  ///< Of the data before compression, so that it covers the compressor too.
  Checksum packed_sum = 0;
  Checksum sum = 0;
};

/// Each header's checksum is seeded with the one before, so chunks cannot be lost or swapped.
Checksum seal(const auto& header, Checksum chain) {
  return checksum(bytes_of(header).first(sizeof header - sizeof header.sum), chain);
}

std::string_view name_of(Content content) {
  switch (content) {
    case Content::checkpoint: return "checkpoint";
    case Content::recording: return "recording";
    case Content::golden_run: return "golden run";
    case Content::standby_log: return "log for a standby";
  }
  return "file of an unknown kind";
}

Bytes compress(ByteView data, Effort effort) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context{ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx};
  Bytes packed(ZSTD_compressBound(data.size()));
  const std::size_t size = ZSTD_compressCCtx(context.get(), packed.data(), packed.size(),
                                             data.data(), data.size(), static_cast<int>(effort));
  if (ZSTD_isError(size) != 0) fail("cannot compress: {}", ZSTD_getErrorName(size));
  packed.resize(size);
  return packed;
}

}  // namespace

Sink sink_of(int fd, std::string name) {
  return [fd, name = std::move(name)](ByteView bytes) { write_all(fd, bytes, name); };
}

Sink sink_of(Bytes& bytes) {
  return [&bytes](ByteView more) { bytes.insert(bytes.end(), more.begin(), more.end()); };
}

Source source_of(int fd, std::string name) {
  return [fd, name = std::move(name)](ByteSpan buffer) {
    std::size_t done = 0;
    while (done < buffer.size()) {
      const ssize_t count = ::read(fd, &buffer[done], buffer.size() - done);
      if (count == 0) break;
      if (count > 0 || errno != EINTR) done += checked(count, name);
    }
    return done;
  };
}

Source source_of(ByteView bytes) {
  return [bytes](ByteSpan buffer) mutable {
    const std::size_t count = std::min(buffer.size(), bytes.size());
    copy_bytes(bytes.first(count), buffer);
    bytes = bytes.subspan(count);
    return count;
  };
}

Writer::Writer(Sink sink, Content content, Effort effort, std::uint32_t version)
    : sink_(std::move(sink)), effort_(effort) {
  StreamHeader header{.version = version, .content = content};
  chain_ = header.sum = seal(header, 0);
  sink_(bytes_of(header));
}

void Writer::write(Tag tag, ByteView data) {
  if (data.size() > kLargestChunk) fail("cannot store {} MiB in one piece", data.size() / kMiB);
  const Bytes packed = compress(data, effort_);
  ChunkHeader header{tag, static_cast<std::uint32_t>(packed.size()), data.size(), checksum(data),
                     checksum(packed)};
  chain_ = header.sum = seal(header, chain_);
  sink_(bytes_of(header));
  sink_(packed);
}

void Writer::finish() { write(kEnd, {}); }

Reader::Reader(Source source, Content content, std::string name)
    : source_(std::move(source)), name_(std::move(name)) {
  StreamHeader header;
  fill(writable_bytes_of(header.magic));
  if (header.magic != kMagic) {
    throw Damaged{fmt::format("{} is not a {} of TwinVM's", name_, name_of(content)), false};
  }
  fill(writable_bytes_of(header).subspan(sizeof header.magic));
  chain_ = seal(header, 0);
  if (chain_ != header.sum) damaged("its header has the wrong checksum");
  if (header.version > kFormatVersion) {
    fail("{} has format version {}, and this TwinVM reads up to {}: use a newer one", name_,
         header.version, kFormatVersion);
  }
  if (header.content != content) {
    fail("{} is a {}, not a {}", name_, name_of(header.content), name_of(content));
  }
  version_ = header.version;
}

std::optional<Chunk> Reader::next() {
  if (ended_) return std::nullopt;
  ChunkHeader header;
  fill(writable_bytes_of(header));
  chain_ = seal(header, chain_);
  if (chain_ != header.sum) damaged("a chunk's header has the wrong checksum");
  if (header.size > kLargestChunk || header.packed_size > ZSTD_compressBound(header.size)) {
    damaged("a chunk is too large");
  }

  Bytes packed(header.packed_size);
  fill(packed);
  if (checksum(packed) != header.packed_sum) damaged("a chunk has the wrong checksum");
  Chunk chunk{header.tag, Bytes(header.size)};
  const std::size_t size =
      ZSTD_decompress(chunk.data.data(), chunk.data.size(), packed.data(), packed.size());
  if (size != header.size || checksum(chunk.data) != header.data_sum) {
    damaged("a chunk does not unpack to what was packed");
  }
  ended_ = chunk.tag == kEnd;
  return ended_ ? std::nullopt : std::optional{std::move(chunk)};
}

Bytes Reader::expect(Tag tag) {
  std::optional<Chunk> chunk = next();
  if (!chunk || chunk->tag != tag) {
    damaged(fmt::format("its '{}' chunk is missing", text_of(bytes_of(tag))));
  }
  return std::move(chunk->data);
}

void Reader::damaged(std::string_view how) const {
  throw Damaged{fmt::format("{} is damaged: {}", name_, how), false};
}

void Reader::fill(ByteSpan buffer) {
  if (source_(buffer) != buffer.size()) throw Damaged{name_ + " is truncated", true};
}

}  // namespace twinvm::state
