// On their own because instantiating every device's `serialize` is slow to compile.

#include "base/format/serial.h"
#include "platforms/pc/guest.h"
#include "platforms/pc/platform.h"

namespace twinvm::pc {

Bytes PcPlatform::save() const { return serialise(*this); }

void PcPlatform::restore(ByteView state) { deserialise(state, *this); }

Bytes PcGuest::description() const {
  return serialise(std::pair{configuration_, symbols_}, configuration_.monitoring);
}

std::unique_ptr<Guest> revive_pc(ByteView description) {
  std::pair<Configuration, SymbolTable> parts;
  deserialise(description, parts, parts.first.monitoring);
  parts.first.shadow_paging = host_may_shadow_page_tables();
  return std::make_unique<PcGuest>(std::move(parts.first), std::move(parts.second));
}

}  // namespace twinvm::pc
