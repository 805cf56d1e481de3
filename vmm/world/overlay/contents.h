#pragma once

#include <map>

#include "world/custody.h"
#include "world/file.h"

namespace twinvm::world {

/// The memory that an overlay may use.
struct Budget {
  std::uint64_t left = 0;  ///< In blocks.
  Custody& custody;

  Kept keep(Bytes bytes) const { return {custody, "overlay", std::move(bytes)}; }
};

/// A file's bytes, as blocks in memory over the host's original, which is passed to each call.
class Contents {
 public:
  static constexpr std::size_t kBlockSize = 4 * kKiB;

  Contents(Budget& budget, std::uint64_t original_size)
      : budget_(budget), size_(original_size), original_size_(original_size) {}
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;
  ~Contents() { budget_.left += blocks_.size(); }

  std::uint64_t size() const { return size_; }
  std::uint64_t original_size() const { return original_size_; }
  const std::map<std::uint64_t, Kept>& blocks() const { return blocks_; }

  Reply read(File* original, std::uint64_t offset, std::size_t size) const;

  /// Returns the count, which is short when the budget runs out, or a negated errno.
  std::int64_t write(File* original, std::uint64_t offset, ByteView bytes);

  void resize(std::uint64_t size);

 private:
  /// `into` starts as zeros, and gets a copy of the reply's data.
  Reply read_original(File* original, std::uint64_t offset, ByteSpan into) const;

  Budget& budget_;
  std::uint64_t size_;
  std::uint64_t original_size_;           ///< How much of the original still shows through.
  std::map<std::uint64_t, Kept> blocks_;  ///< By their offsets.
};

}  // namespace twinvm::world
