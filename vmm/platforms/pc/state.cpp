// On their own because instantiating every device's `serialize` is slow to compile.

#include "base/format/serial.h"
#include "platforms/pc/guest.h"
#include "platforms/pc/platform.h"

namespace twinvm::pc {

Bytes PcPlatform::save() const { return serialise(*this); }

void PcPlatform::restore(ByteView state) { deserialise(state, *this); }

Bytes PcGuest::description() const {
  const VersionMark mark{.version = configuration_.version};
  return serialise_as(configuration_.version, mark.ones, mark.version, configuration_, symbols_,
                      configuration_.monitoring);
}

std::unique_ptr<Guest> revive_pc(ByteView description) {
  VersionMark mark;
  deserialise(description, mark.ones, mark.version);
  Configuration configuration{.version = static_cast<std::uint32_t>(mark.version),
                              .shadow_paging = host_may_shadow_page_tables()};
  SymbolTable symbols;
  deserialise_as(configuration.version, description, mark.ones, mark.version, configuration,
                 symbols, configuration.monitoring);
  return std::make_unique<PcGuest>(std::move(configuration), std::move(symbols));
}

}  // namespace twinvm::pc
