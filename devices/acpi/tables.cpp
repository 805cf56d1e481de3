#include "devices/acpi/tables.h"

#include <numeric>

#include "devices/acpi/dsdt.h"
#include "devices/acpi/formats.h"
#include "devices/layout.h"
#include "devices/power.h"
#include "devices/rtc.h"
#include "devices/watchdog.h"

namespace twinvm::devices::acpi {
namespace {

/// What the FACS needs, and enough for the others.
constexpr std::size_t kAlignment = 64;

void append(Bytes& bytes, ByteView more) { bytes.insert(bytes.end(), more.begin(), more.end()); }

/// The byte that brings the sum to zero.
std::uint8_t checksum_of(ByteView bytes) { return -std::accumulate(bytes.begin(), bytes.end(), 0); }

Bytes table(Text<4> signature, std::uint8_t revision, ByteView body) {
  const auto length = static_cast<std::uint32_t>(sizeof(Header) + body.size());
  Bytes bytes = copy_of(bytes_of(Header{signature, length, revision}));
  append(bytes, body);
  bytes[offsetof(Header, checksum)] = checksum_of(bytes);
  return bytes;
}

Bytes fadt(std::uint32_t facs, std::uint32_t dsdt) {
  const Fadt body{
      .facs = facs,
      .dsdt = dsdt,
      .sci_irq = kSciIrq,
      .event_port = kPmEventPorts.first,
      .control_port = kPmControlPorts.first,
      .timer_port = kPmTimerPorts.first,
      .event_size = kPmEventPorts.count,
      .control_size = kPmControlPorts.count,
      .timer_size = kPmTimerPorts.count,
      .century_index = Rtc::kCenturyIndex,
      // No keyboard controller either, so Linux spends no time looking for one.
      .boot_flags = Fadt::kLegacyDevices | Fadt::kNoVga,
      .flags = Fadt::kWbinvdWorks | Fadt::kHaltWorks | Fadt::kNoSleepButton | Fadt::kNoRtcWake |
               Fadt::kWideTimer | Fadt::kHasResetRegister,
      .reset_register = {.port = kResetPort},
      .reset_value = Power::kResetValue,
  };
  return table(text("FACP"), 6, bytes_of(body));
}

MadtOverride level_triggered(unsigned irq) {
  return {
      .irq = static_cast<std::uint8_t>(irq), .pin = irq, .flags = MadtOverride::kLevelActiveLow};
}

Bytes madt(unsigned cpus) {
  Bytes body = copy_of(bytes_of(Madt{.local_apic_address = kLocalApicRange.first.value}));
  for (unsigned cpu = 0; cpu < cpus; ++cpu) {
    const auto id = static_cast<std::uint8_t>(cpu);
    append(body, bytes_of(MadtCpu{.number = id, .apic_id = id}));
  }
  append(body, bytes_of(MadtIoApic{.address = kIoApicRange.first.value}));
  append(body, bytes_of(MadtOverride{.irq = kPitIrq, .pin = kPitPin}));
  append(body, bytes_of(level_triggered(kSciIrq)));
  for (const unsigned irq : kPciIrqs) append(body, bytes_of(level_triggered(irq)));
  return table(text("APIC"), 4, body);
}

Bytes wdat() {
  using enum WdatEntry::Action;
  using enum WdatEntry::Instruction;
  constexpr GenericPort kRun{.port = Watchdog::kRunPort};
  constexpr GenericPort kTicks{.bits = 16, .access_size = 2, .port = Watchdog::kTicksPort};
  constexpr std::array<WdatEntry, 6> kEntries{{
      {feed, write_value, {}, {.port = Watchdog::kFeedPort}, 1, 1},
      {set_countdown, write_countdown, {}, kTicks, 0, 0xffff},
      {is_running, read_value, {}, kRun, 1, 1},
      {run, write_value, {}, kRun, 1, 1},
      {is_stopped, read_value, {}, kRun, 0, 1},
      {stop, write_value, {}, kRun, 0, 1},
  }};
  Bytes body = copy_of(
      bytes_of(Wdat{.tick_milliseconds = Watchdog::kTick / 1ms, .entries = kEntries.size()}));
  append(body, bytes_of(kEntries));
  return table(text("WDAT"), 1, body);
}

Rsdp rsdp(std::uint64_t xsdt) {
  Rsdp root{.xsdt = xsdt};
  root.first_checksum = checksum_of(bytes_of(root).first(offsetof(Rsdp, length)));
  root.checksum = checksum_of(bytes_of(root));
  return root;
}

}  // namespace

Bytes build_tables(unsigned cpus, PhysicalAddress address, bool watchdog) {
  Bytes image(sizeof(Rsdp));
  const auto place = [&](ByteView bytes) {
    const std::size_t offset = round_up(image.size(), kAlignment);
    image.resize(offset);
    append(image, bytes);
    return address.value + offset;
  };
  const std::uint64_t facs = place(bytes_of(Facs{}));
  const std::uint64_t dsdt = place(table(text("DSDT"), 2, describe_devices()));
  std::vector listed{place(fadt(facs, dsdt)), place(madt(cpus))};
  if (watchdog) listed.push_back(place(wdat()));
  const std::uint64_t xsdt = place(table(text("XSDT"), 1, copy_all(listed)));
  store(image, 0, rsdp(xsdt));
  return image;
}

}  // namespace twinvm::devices::acpi
