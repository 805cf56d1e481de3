#include "cli/commands.h"
#include "tools/libvirt/emulate.h"

namespace twinvm::cli {

std::optional<int> run_as_emulator(const Arguments& arguments) {
  if (!libvirt::is_for_qemu(arguments)) return std::nullopt;
  return libvirt::emulate(arguments);
}

}  // namespace twinvm::cli
