#include "storage/state/origin.h"

#include "base/format/migrations/version1.h"
#include "base/format/serial.h"
#include "platforms/pc/guest.h"
#include "platforms/process/program.h"

namespace twinvm::state {
namespace {

constexpr Tag kOrigin = tag("orig");

}  // namespace

Origin origin_of(const Guest& guest, const cpu::System& system) {
  return {guest.booted(), guest.description(), system.cpuid()};
}

void write_origin(Writer& writer, const Origin& origin) {
  writer.write(kOrigin, serialise(origin));
}

Origin read_origin(Reader& reader) {
  Origin origin;
  deserialise_as(reader.version(), reader.expect(kOrigin), origin);
  if (reader.version() == 1 && origin.booted) version1::complete_pc_description(origin.description);
  return origin;
}

std::unique_ptr<Guest> revive(const Origin& origin) {
  return origin.booted ? pc::revive_pc(origin.description)
                       : process::revive_program(origin.description);
}

}  // namespace twinvm::state
