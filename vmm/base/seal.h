#pragma once

#include "base/checksum.h"
#include "base/error.h"

namespace twinvm {

/// Tells whether bytes have changed, and mends them if the damage lies within one aligned word of
/// four bytes. For buffers of under 4 GiB.
class Seal {
 public:
  enum class Verdict { intact, mended, lost };

  explicit Seal(ByteView bytes);

  Checksum sum() const { return sum_; }

  /// Bytes count as mended only if they have their checksum again.
  Verdict mend(ByteSpan bytes) const;

 private:
  Checksum sum_;
  std::uint64_t total_ = 0;     ///< Of the words. Its change is the error.
  std::uint64_t weighted_ = 0;  ///< Each word times its place from the end, which locates it.
};

/// Ends the run: guest data of which the monitor had the only copy is damaged.
class LostCopy : public Error {
 public:
  /// `buffer` is one word, and must outlive the exception.
  explicit LostCopy(const char* buffer)
      : Error(fmt::format("the guest's data was damaged in TwinVM's {} buffer, beyond repair",
                          buffer),
              status::kUnrecovered),
        buffer_(buffer) {}

  const char* buffer() const { return buffer_; }

 private:
  const char* buffer_;
};

}  // namespace twinvm
