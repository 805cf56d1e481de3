#pragma once

#include <functional>

#include "base/seal.h"

namespace twinvm::world {

/// Answers for the guest data of which a World has the only copy. Call with its mutex held.
class Custody {
 public:
  /// Hears of each repair, with the buffer's name.
  std::function<void(const char*)> on_repair;

  bool whole() const { return lost_ == nullptr; }

  /// Throws a LostCopy if any has been lost, by whichever thread that was found.
  void check() const {
    if (!whole()) throw LostCopy{lost_};
  }

  void verify(const Seal& seal, ByteSpan bytes, const char* buffer) {
    const Seal::Verdict verdict = seal.mend(bytes);
    if (verdict == Seal::Verdict::mended && on_repair) on_repair(buffer);
    if (verdict == Seal::Verdict::lost) throw LostCopy{lost_ = buffer};
  }

 private:
  const char* lost_ = nullptr;
};

/// Bytes in custody. Whatever gives them out first mends them, or throws a LostCopy.
class Kept {
 public:
  Kept(Custody& custody, const char* buffer, Bytes bytes)
      : custody_(&custody), buffer_(buffer), bytes_(std::move(bytes)), seal_(bytes_) {}

  std::size_t size() const { return bytes_.size(); }

  const Bytes& bytes() const {
    custody_->verify(seal_, bytes_, buffer_);
    return bytes_;
  }

  /// Calls `change` with the Bytes.
  void edit(auto&& change) {
    custody_->verify(seal_, bytes_, buffer_);
    change(bytes_);
    seal_ = Seal{bytes_};
  }

 private:
  Custody* custody_;
  const char* buffer_;
  mutable Bytes bytes_;
  Seal seal_;
};

}  // namespace twinvm::world
