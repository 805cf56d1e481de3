#include "devices/acpi/dsdt.h"

#include "devices/acpi/aml.h"
#include "devices/power.h"

namespace twinvm::devices::acpi {
namespace {

using namespace aml;

/// Ties each slot's INTA# straight to an interrupt, with no link device between.
Bytes routing_table() {
  constexpr unsigned kAnyFunction = 0xffff;
  const Bytes pin_a = integer(0);
  const Bytes no_link = integer(0);
  Terms routes;
  for (unsigned slot = 1; slot < kPciSlots; ++slot) {
    routes.push_back(
        package({integer(slot << 16 | kAnyFunction), pin_a, no_link, integer(pci_irq(slot))}));
  }
  return package(routes);
}

Bytes pci_root() {
  const Bytes resources =
      resource_template({bus_window(0, 1), io(kPciPorts), io_window({0, kPciPorts.first}),
                         memory_window(kPciWindow)});
  return device("PCI0", {name("_HID", eisa_id("PNP0A03")), name("_UID", integer(0)),
                         name("_CRS", resources), name("_PRT", routing_table())});
}

Bytes fixed_device(std::string_view label, const Bytes& id, const Terms& resources) {
  return device(label, {name("_HID", id), name("_CRS", resource_template(resources))});
}

}  // namespace

Bytes describe_devices() {
  const Terms devices{
      pci_root(),
      fixed_device("COM1", eisa_id("PNP0501"), {io(kCom1Ports), irq(kCom1Irq)}),
      fixed_device("RTC", eisa_id("PNP0B00"), {io(kRtcPorts), irq(kRtcIrq)}),
      fixed_device("PANC", string("QEMU0001"), {io({kPanicPort, 1})}),
  };
  const Bytes soft_off = integer(Power::kSoftOff);
  return join({scope("_SB", devices), name("_S5", package({soft_off, soft_off}))});
}

}  // namespace twinvm::devices::acpi
