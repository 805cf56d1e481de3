#pragma once

// Where the PC's devices are. The platform routes by this, and the ACPI tables describe it.

#include <array>
#include <cstdint>

#include "base/address.h"

namespace twinvm::devices {

struct PortRange {
  std::uint16_t first;
  std::uint16_t count;

  constexpr bool contains(std::uint16_t port) const {
    return port >= first && port - first < count;
  }
};

struct MemoryRange {
  PhysicalAddress first;
  std::uint64_t size;

  constexpr bool contains(PhysicalAddress address) const { return address - first < size; }
};

constexpr PortRange kPrimaryPicPorts{0x20, 2};
constexpr PortRange kPitPorts{0x40, 4};
constexpr std::uint16_t kSpeakerPort = 0x61;
constexpr std::uint16_t kKeyboardCommandPort = 0x64;
constexpr PortRange kRtcPorts{0x70, 2};
constexpr PortRange kSecondaryPicPorts{0xa0, 2};
constexpr PortRange kCom1Ports{0x3f8, 8};
constexpr PortRange kElcrPorts{0x4d0, 2};
constexpr std::uint16_t kPanicPort = 0x505;
constexpr PortRange kPmEventPorts{0x600, 4};
constexpr PortRange kPmControlPorts{0x604, 2};
constexpr PortRange kPmTimerPorts{0x608, 4};
constexpr PortRange kWatchdogPorts{0x610, 4};
constexpr PortRange kPciPorts{0xcf8, 8};
constexpr std::uint16_t kResetPort = 0xcf9;

/// Where BARs start out, and where the guest is told that it may move them. RAM must avoid it.
constexpr MemoryRange kPciWindow{PhysicalAddress{0xe000'0000}, 256 * kMiB};
constexpr MemoryRange kIoApicRange{PhysicalAddress{0xfec0'0000}, kPageSize};
constexpr MemoryRange kLocalApicRange{PhysicalAddress{0xfee0'0000}, kPageSize};

constexpr unsigned kPitIrq = 0;
constexpr unsigned kCom1Irq = 4;
constexpr unsigned kRtcIrq = 8;
constexpr unsigned kSciIrq = 9;
/// The one line whose I/O APIC pin has another number.
constexpr unsigned kPitPin = 2;

/// Slot 0 is the host bridge.
constexpr unsigned kPciSlots = 32;
/// ISA lines, so that a guest with only the PIC gets them too. Slots share them in turn.
constexpr std::array<unsigned, 3> kPciIrqs{5, 10, 11};
constexpr unsigned pci_irq(unsigned slot) { return kPciIrqs[slot % kPciIrqs.size()]; }

/// A processor's APIC id is its number, and 255 means all of them.
constexpr unsigned kMostCpus = 255;

}  // namespace twinvm::devices
