// Apart from the rest of ProcessPlatform, because serialisation is slow to compile.

#include "base/serial.h"
#include "process/platform.h"

namespace twinvm::process {

Bytes ProcessPlatform::save() const { return serialise(process_); }

void ProcessPlatform::restore(ByteView state) {
  deserialise(state, process_);
  process_.memory.tables().frames().add_banks();
}

}  // namespace twinvm::process
