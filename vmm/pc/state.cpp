// On their own because instantiating every device's `serialize` is slow to compile.

#include "base/serial.h"
#include "pc/platform.h"

namespace twinvm::pc {

Bytes PcPlatform::save() const { return serialise(*this); }

void PcPlatform::restore(ByteView state) { deserialise(state, *this); }

}  // namespace twinvm::pc
