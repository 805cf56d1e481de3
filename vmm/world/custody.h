#pragma once

#include <functional>
#include <optional>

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
    require(verdict != Seal::Verdict::lost, buffer);
  }

  /// For damage that came while the bytes were in use, when it is too late to mend them.
  void require(bool intact, const char* buffer) {
    if (!intact) throw LostCopy{lost_ = buffer};
  }

 private:
  const char* lost_ = nullptr;
};

/// Bytes in custody. Whatever gives them out first mends them, or throws a LostCopy.
class Kept {
 public:
  /// `sum` is their checksum from before they were copied here.
  Kept(Custody& custody, const char* buffer, Bytes bytes, std::optional<Checksum> sum = {})
      : custody_(&custody), buffer_(buffer), bytes_(std::move(bytes)), seal_(bytes_) {
    custody.require(seal_.sum() == sum.value_or(seal_.sum()), buffer);
  }

  std::size_t size() const { return bytes_.size(); }

  const Bytes& bytes() const {
    custody_->verify(seal_, bytes_, buffer_);
    return bytes_;
  }

  /// Call it when what `bytes` gave has been used, or copied to where it has another guard.
  void require_unchanged() const { custody_->require(checksum(bytes_) == seal_.sum(), buffer_); }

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
