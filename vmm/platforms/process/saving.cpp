// Apart from the rest of ProcessPlatform, because serialisation is slow to compile.

#include "base/format/serial.h"
#include "platforms/process/platform.h"

namespace twinvm::process {
namespace {

/// What the state begins with, but for that of version 1, which begins with a length.
struct StateHeader {
  static constexpr std::uint64_t kMark = ~std::uint64_t{0};

  std::uint64_t mark = kMark;
  std::uint64_t version = 0;
};

}  // namespace

Bytes ProcessPlatform::save() const {
  const auto& poisoned = process_.memory.poisoned();
  if (process_.version == 1) {
    return poisoned.empty() ? serialise_as(1, process_) : serialise_as(1, process_, poisoned);
  }
  StateHeader header{.version = process_.version};
  return serialise_as(process_.version, raw(header), process_, poisoned);
}

void ProcessPlatform::restore(ByteView state) {
  StateHeader header;
  deserialise(state.first(std::min(state.size(), sizeof header)), raw(header));
  const bool marked = header.mark == StateHeader::kMark;
  process_.version = marked ? header.version : 1;
  process_.memory.poisoned().clear();
  deserialise_as(process_.version, state.subspan(marked ? sizeof header : 0), process_,
                 process_.memory.poisoned());
  process_.memory.tables().frames().add_banks();
}

void ProcessPlatform::upgrade() {
  if (std::exchange(process_.version, kFormatVersion) == 1) process_.memory.hide_copies();
}

}  // namespace twinvm::process
