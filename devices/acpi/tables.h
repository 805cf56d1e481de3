#pragma once

#include "base/address.h"

namespace twinvm::devices::acpi {

/// Where a guest that is not told looks for the tables. They fit in 64 KiB.
constexpr PhysicalAddress kTablesAddress{0xe'0000};

/// The tables for the PC of layout.h, to be copied to `address`, which is aligned to 64 bytes and
/// below 4 GiB. The RSDP comes first.
Bytes build_tables(unsigned cpus, PhysicalAddress address = kTablesAddress, bool watchdog = false);

}  // namespace twinvm::devices::acpi
