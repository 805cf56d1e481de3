// Apart from the rest of ProcessPlatform, because serialisation is slow to compile.

#include "base/serial.h"
#include "process/platform.h"

namespace twinvm::process {

Bytes ProcessPlatform::save() const {
  const auto& poisoned = process_.memory.poisoned();
  return poisoned.empty() ? serialise(process_) : serialise(process_, poisoned);
}

void ProcessPlatform::restore(ByteView state) {
  process_.memory.poisoned().clear();
  deserialise(state, process_, process_.memory.poisoned());
  process_.memory.tables().frames().add_banks();
}

}  // namespace twinvm::process
