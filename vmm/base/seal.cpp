#include "base/seal.h"

#include <algorithm>

namespace twinvm {
namespace {

using SealWord = std::uint32_t;

}  // namespace

Seal::Seal(ByteView bytes) : sum_(checksum(bytes)) {
  const std::uint8_t* const data = bytes.data();
  const std::size_t whole = round_down(bytes.size(), sizeof(SealWord));
  std::uint64_t total = 0;
  std::uint64_t weighted = 0;
  for (std::size_t at = 0; at < whole; at += sizeof(SealWord)) {
    SealWord word = 0;
    std::memcpy(&word, data + at, sizeof word);
    total += word;
    weighted += total;
  }
  SealWord rest = 0;
  copy_bytes(bytes.subspan(whole), writable_bytes_of(rest));
  total_ = total + rest;
  weighted_ = weighted + total_;
}

Seal::Verdict Seal::mend(ByteSpan bytes) const {
  if (checksum(bytes) == sum_) return Verdict::intact;
  const Seal now{bytes};
  const auto error = static_cast<std::int64_t>(now.total_ - total_);
  const auto moment = static_cast<std::int64_t>(now.weighted_ - weighted_);
  if (error == 0 || moment == INT64_MIN) return Verdict::lost;
  const auto from_end = static_cast<std::uint64_t>(moment / error);
  const std::size_t words = bytes.size() / sizeof(SealWord) + 1;
  if (from_end == 0 || from_end > words) return Verdict::lost;

  ByteSpan place = bytes.subspan((words - from_end) * sizeof(SealWord));
  place = place.first(std::min(place.size(), sizeof(SealWord)));
  SealWord word = 0;
  copy_bytes(place, writable_bytes_of(word));
  word -= static_cast<SealWord>(error);
  copy_bytes(bytes_of(word).first(place.size()), place);
  return checksum(bytes) == sum_ ? Verdict::mended : Verdict::lost;
}

}  // namespace twinvm
