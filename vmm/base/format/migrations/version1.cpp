#include "base/format/migrations/version1.h"

#include "base/format/version.h"

namespace twinvm::version1 {
namespace {

constexpr std::size_t kEmptyListSize = sizeof(std::uint64_t);

}  // namespace

// What is appended here is never read if the bytes were complete.

void complete_pc_description(Bytes& description) {
  constexpr std::uint8_t kNotPresent = 0, kNoWatchdog = 0;
  description.insert(description.end(), {kNotPresent, kNoWatchdog});
  const VersionMark mark{.version = 1};
  description.insert(description.begin(), bytes_of(mark).begin(), bytes_of(mark).end());
}

/// It began with a length, which no mark can be.
bool is_bare_program_state(ByteView state) {
  return state.size() < sizeof(VersionMark) || load<VersionMark>(state).ones != VersionMark{}.ones;
}

Bytes frame_program_state(ByteView bare) {
  Bytes framed(sizeof(VersionMark) + bare.size() + kEmptyListSize);
  store(framed, 0, VersionMark{.version = 1});
  copy_bytes(bare, ByteSpan{framed}.subspan(sizeof(VersionMark)));
  return framed;
}

Bytes bare_program_state(ByteView framed, bool has_poisoned_pages) {
  const ByteView rest = framed.subspan(sizeof(VersionMark));
  return copy_of(rest.first(rest.size() - (has_poisoned_pages ? 0 : kEmptyListSize)));
}

}  // namespace twinvm::version1
