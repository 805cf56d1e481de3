#pragma once

// The tables' layouts, from chapter 5 of ACPI 6.0. Only the fields that are used have names.

#include <array>
#include <cstdint>

namespace twinvm::devices::acpi {

template <std::size_t Size>
using Unused = std::array<std::uint8_t, Size>;

template <std::size_t Size>
using Text = std::array<char, Size>;

/// A string literal without its terminator.
template <std::size_t Size>
constexpr Text<Size - 1> text(const char (&literal)[Size]) {
  Text<Size - 1> result{};
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = literal[i];
  return result;
}

constexpr Text<6> kOem = text("TWINVM");

#pragma pack(push, 1)

struct Rsdp {
  Text<8> signature = text("RSD PTR ");
  std::uint8_t first_checksum = 0;  ///< Of the fields before `length`.
  Text<6> oem = kOem;
  std::uint8_t revision = 2;
  std::uint32_t rsdt = 0;
  std::uint32_t length = sizeof(Rsdp);
  std::uint64_t xsdt = 0;
  std::uint8_t checksum = 0;
  Unused<3> reserved{};
};

struct Header {
  Text<4> signature{};
  std::uint32_t length = 0;
  std::uint8_t revision = 0;
  std::uint8_t checksum = 0;
  Text<6> oem = kOem;
  Text<8> oem_table = text("TWINVMPC");
  std::uint32_t oem_revision = 1;
  Text<4> creator = text("TWIN");
  std::uint32_t creator_revision = 1;
};

struct Facs {
  Text<4> signature = text("FACS");
  std::uint32_t length = sizeof(Facs);
  Unused<24> waking_and_lock{};
  std::uint8_t version = 2;
  Unused<31> reserved{};
};

/// A generic address that names a port, by default one that is a byte wide.
struct GenericPort {
  std::uint8_t space = 1;
  std::uint8_t bits = 8;
  std::uint8_t first_bit = 0;
  std::uint8_t access_size = 1;
  std::uint64_t port = 0;
};

/// The FADT after its header.
struct Fadt {
  static constexpr std::uint16_t kLegacyDevices = 1 << 0;
  static constexpr std::uint16_t kNoVga = 1 << 2;

  static constexpr std::uint32_t kWbinvdWorks = 1 << 0;
  static constexpr std::uint32_t kHaltWorks = 1 << 2;
  static constexpr std::uint32_t kNoSleepButton = 1 << 5;
  static constexpr std::uint32_t kNoRtcWake = 1 << 6;
  static constexpr std::uint32_t kWideTimer = 1 << 8;
  static constexpr std::uint32_t kHasResetRegister = 1 << 10;

  std::uint32_t facs = 0;
  std::uint32_t dsdt = 0;
  Unused<2> profile{};
  std::uint16_t sci_irq = 0;
  Unused<8> smi_commands{};  ///< With none, the machine is always in ACPI mode.
  std::uint32_t event_port = 0;
  Unused<4> second_event_port{};
  std::uint32_t control_port = 0;
  Unused<8> other_control_ports{};
  std::uint32_t timer_port = 0;
  Unused<8> general_event_ports{};
  std::uint8_t event_size = 0;
  std::uint8_t control_size = 0;
  Unused<1> other_control_size{};
  std::uint8_t timer_size = 0;
  Unused<4> general_event_sizes{};
  std::uint16_t c2_latency = 101;  ///< Too long, which means that there is no such state.
  std::uint16_t c3_latency = 1001;
  Unused<8> flush_duty_and_alarms{};
  std::uint8_t century_index = 0;
  std::uint16_t boot_flags = 0;
  Unused<1> reserved{};
  std::uint32_t flags = 0;
  GenericPort reset_register;
  std::uint8_t reset_value = 0;
  Unused<147> wide_addresses{};
};

/// The MADT between its header and its entries.
struct Madt {
  std::uint32_t local_apic_address = 0;
  std::uint32_t has_pic = 1;
};

struct MadtCpu {
  std::uint8_t type = 0;
  std::uint8_t length = sizeof(MadtCpu);
  std::uint8_t number = 0;
  std::uint8_t apic_id = 0;
  std::uint32_t enabled = 1;
};

struct MadtIoApic {
  std::uint8_t type = 1;
  std::uint8_t length = sizeof(MadtIoApic);
  std::uint8_t id = 0;
  Unused<1> reserved{};
  std::uint32_t address = 0;
  std::uint32_t first_pin = 0;
};

struct MadtOverride {
  static constexpr std::uint16_t kLevelActiveLow = 0b1111;

  std::uint8_t type = 2;
  std::uint8_t length = sizeof(MadtOverride);
  std::uint8_t bus = 0;
  std::uint8_t irq = 0;
  std::uint32_t pin = 0;
  std::uint16_t flags = 0;
};

/// Microsoft's watchdog action table, between its header and its entries.
struct Wdat {
  static constexpr std::uint8_t kEnabled = 1 << 0, kStopsInSleep = 1 << 7;

  std::uint32_t header_length = sizeof(Wdat);
  std::uint16_t pci_segment = 0xff;  ///< These four say that it is no PCI device.
  std::uint8_t pci_bus = 0xff;
  std::uint8_t pci_device = 0xff;
  std::uint8_t pci_function = 0xff;
  Unused<3> reserved{};
  std::uint32_t tick_milliseconds = 0;
  std::uint32_t most_ticks = 0xffff;
  std::uint32_t fewest_ticks = 1;
  std::uint8_t flags = kEnabled | kStopsInSleep;
  Unused<3> more_reserved{};
  std::uint32_t entries = 0;
};

struct WdatEntry {
  enum class Action : std::uint8_t {
    feed = 1,
    set_countdown = 6,
    is_running = 8,
    run = 9,
    is_stopped = 10,
    stop = 11
  };
  enum class Instruction : std::uint8_t {
    read_value,
    read_countdown,
    write_value,
    write_countdown
  };

  Action action{};
  Instruction instruction{};
  Unused<2> reserved{};
  GenericPort port;
  std::uint32_t value = 0;
  std::uint32_t mask = 0;
};

#pragma pack(pop)

static_assert(sizeof(Rsdp) == 36 && sizeof(Header) == 36 && sizeof(Facs) == 64);
static_assert(sizeof(Header) + sizeof(Fadt) == 276);

}  // namespace twinvm::devices::acpi
