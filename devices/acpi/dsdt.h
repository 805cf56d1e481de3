#pragma once

#include "base/bytes.h"

namespace twinvm::devices::acpi {

/// The body of the DSDT: the devices that a guest cannot find by itself, and how to power off.
Bytes describe_devices();

}  // namespace twinvm::devices::acpi
