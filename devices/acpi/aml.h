#pragma once

// Just enough of ACPI Machine Language to describe fixed hardware. Each function gives the bytes of
// the ASL term with the same name.

#include <cstdint>
#include <string_view>
#include <vector>

#include "devices/layout.h"

namespace twinvm::devices::acpi::aml {

using Terms = std::vector<Bytes>;

Bytes join(const Terms& terms);

Bytes integer(std::uint64_t value);
Bytes string(std::string_view text);
/// Three capitals and four hexadecimal digits, such as "PNP0501".
Bytes eisa_id(std::string_view id);
/// At most 255 elements.
Bytes package(const Terms& elements);

// A name has at most four characters.
Bytes name(std::string_view name, const Bytes& value);
Bytes scope(std::string_view name, const Terms& terms);
Bytes device(std::string_view name, const Terms& terms);

Bytes resource_template(const Terms& descriptors);
Bytes io(PortRange ports);
/// Edge-triggered and active high.
Bytes irq(unsigned line);
// What a bridge passes on to its bus.
Bytes bus_window(std::uint16_t first, std::uint16_t count);
Bytes io_window(PortRange ports);
Bytes memory_window(MemoryRange range);

}  // namespace twinvm::devices::acpi::aml
