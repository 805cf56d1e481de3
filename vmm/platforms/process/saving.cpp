// Apart from the rest of ProcessPlatform, because serialisation is slow to compile.

#include "base/format/migrations/version1.h"
#include "base/format/serial.h"
#include "platforms/process/platform.h"

namespace twinvm::process {

Bytes ProcessPlatform::save() const {
  const auto& poisoned = process_.memory.poisoned();
  VersionMark mark{.version = process_.version};
  Bytes state = serialise_as(process_.version, raw(mark), process_, poisoned);
  if (process_.version == 1) return version1::bare_program_state(state, !poisoned.empty());
  return state;
}

void ProcessPlatform::restore(ByteView state) {
  if (version1::is_bare_program_state(state)) return restore(version1::frame_program_state(state));
  auto mark = twinvm::load<VersionMark>(state);
  process_.version = mark.version;
  deserialise_as(process_.version, state, raw(mark), process_, process_.memory.poisoned());
  process_.memory.tables().frames().add_banks();
}

void ProcessPlatform::upgrade() {
  if (std::exchange(process_.version, kFormatVersion) == 1) process_.memory.hide_copies();
}

}  // namespace twinvm::process
