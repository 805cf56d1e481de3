// Drives two copies of each model with the same arbitrary accesses. One copy is saved and restored
// into a fresh object before every step, so a field that `serialize` omits makes their answers
// differ. The same runs show that no access throws.

#include <gtest/gtest.h>

#include <random>

#include "base/format/serial.h"
#include "devices/pit.h"
#include "devices/power.h"
#include "devices/rtc.h"
#include "devices/uart.h"
#include "driver.h"
#include "support/seed.h"

namespace twinvm::devices::test {
namespace {

using Answers = std::vector<std::uint64_t>;

struct Dice {
  std::uint32_t below(std::uint64_t limit) { return engine() % limit; }
  std::uint32_t any() { return below(2) == 0 ? below(256) : engine(); }
  std::uint32_t one_of(std::initializer_list<std::uint32_t> values) {
    return values.begin()[below(values.size())];
  }

  std::mt19937_64 engine;
  Duration now{};
};

template <class Model>
Model restored(const Model& model) {
  Model fresh;
  deserialise(serialise(model), fresh);
  return fresh;
}

template <class Model>
void compare_with_restored(Model kept, Answers (*step)(Model&, Dice&)) {
  Dice dice{std::mt19937_64{twinvm::test::seed()}};
  Model saved = kept;
  for (int turn = 0; turn < 10'000; ++turn) {
    dice.now += Duration{dice.below(1U << dice.below(31))};
    Dice same = dice;
    saved = restored(saved);
    ASSERT_EQ(step(kept, dice), step(saved, same)) << "at turn " << turn;
  }
}

Answers use_uart(Uart& uart, Dice& dice) {
  const unsigned offset = dice.below(8);
  uart.write(offset, dice.any());
  Answers answers{uart.receive(Bytes(dice.below(3), 'x')), uart.interrupt()};
  for (unsigned left = dice.below(30); left > 0; --left)
    answers.push_back(uart.read(dice.below(8)));
  if (dice.below(50) == 0) answers.push_back(uart.take_output().size());
  return answers;
}

Answers use_pit(Pit& pit, Dice& dice) {
  const auto port = [&] { return dice.one_of({0x40, 0x41, 0x42, 0x43, 0x61}); };
  const std::uint16_t written = port();
  pit.write(written, dice.any(), dice.now);
  return {pit.read(port(), dice.now), pit.advance(dice.now), std::uint64_t(pit.deadline().count())};
}

Answers use_rtc(Rtc& rtc, Dice& dice) {
  if (dice.below(2) == 0) rtc.write(0, dice.below(15) == 0 ? 0x32 : dice.below(14), dice.now);
  if (dice.below(2) == 0) rtc.write(1, dice.any(), dice.now);
  return {rtc.read(1, dice.now), rtc.interrupt(), std::uint64_t(rtc.deadline().count())};
}

Answers use_power(Power& power, Dice& dice) {
  const auto port = [&] { return dice.below(4) == 0 ? 0xcf9 : 0x600 + dice.below(12); };
  if (dice.below(8) == 0) power.press_button();
  const std::uint16_t written = port();
  return {std::uint64_t(power.write(written, 4, dice.any())), power.read(port(), 4, dice.now),
          power.interrupt()};
}

Answers use_interrupts(InterruptController& chips, Dice& dice) {
  const auto port = [&] { return dice.one_of({0x20, 0x21, 0xa0, 0xa1, 0x4d0, 0x4d1}); };
  const auto address = [&] {
    if (dice.below(3) == 0) return kIoApicRange.first + dice.one_of({0, 0x10, 0x10, 0x40});
    return kLocalApicRange.first + dice.below(0x40) * 0x10;
  };
  const unsigned cpu = dice.below(3);
  const std::uint16_t written = port();
  chips.write(written, dice.any());
  for (const PhysicalAddress target : {address(), address(), kLocalApicRange.first + 0xb0}) {
    chips.write(cpu, target, dice.any(), dice.now);
  }
  const unsigned irq = dice.below(26);
  chips.set_line(irq, dice.below(2) == 0);
  chips.send({0xfee0'0000 + dice.below(0x3000), dice.below(256)});
  chips.set_apic_present(cpu, dice.below(200) != 0);
  chips.advance(dice.now);
  return {chips.read(port()),
          chips.read(cpu, address(), dice.now),
          chips.has_interrupt(cpu),
          chips.acknowledge(cpu),
          dice.below(2) == 0 && chips.take_signals(cpu).any(),
          chips.awaits_startup(cpu),
          std::uint64_t(chips.deadline().count())};
}

Answers use_pci(PciBus& bus, Dice& dice) {
  const auto address = [&] {
    const std::uint64_t region = dice.below(16) * 0x400;
    return kPciWindow.first + region + dice.one_of({dice.below(64), 0x3ff});
  };
  // The first 32 bytes hold the BAR, which must mostly stay where the other accesses find it.
  const unsigned offset = dice.below(1000) == 0 ? dice.below(32) : 32 + dice.below(224);
  const std::uint16_t port = 0xcfc + dice.below(4);
  const unsigned size = dice.one_of({1, 2, 4});
  if (dice.below(2) == 0) bus.write(0xcf8, 4, 0x8000'0000 | dice.below(4) << 11 | offset);
  bus.write(port, size, dice.any());
  const PhysicalAddress written = address();
  bus.write(written, dice.below(2) * size + size, dice.engine());
  return {bus.read(port, size), bus.read(address(), 2 * size)};
}

TEST(DeviceState, Uart) { compare_with_restored({}, use_uart); }
TEST(DeviceState, Pit) { compare_with_restored({}, use_pit); }
TEST(DeviceState, Rtc) { compare_with_restored({}, use_rtc); }
TEST(DeviceState, Power) { compare_with_restored({}, use_power); }
TEST(DeviceState, Interrupts) { compare_with_restored(InterruptController{3}, use_interrupts); }

TEST(DeviceState, Pci) {
  PciBus bus;
  bus.plug(virtio::Net{{1, 2, 3, 4, 5, 6}});
  bus.plug(virtio::Block{{.size = kMiB, .read_only = true}});
  compare_with_restored(bus, use_pci);
}

TEST(DeviceState, ADiskRequestGoesOnFromWhereItWasSaved) {
  constexpr std::uint32_t kSize = 5 * kMiB;
  constexpr std::uint64_t kHeader = Driver::kFreeRam;
  constexpr std::uint64_t kSectors = kHeader + 16;
  FakeDisk disk{kSize};
  std::ranges::copy(twinvm::test::random_bytes(kSize, twinvm::test::seed()), disk.bytes.begin());
  Driver driver{virtio::Block{{.size = kSize}}, 6 * kMiB};
  driver.start(driver.offered());
  driver.use_msix();
  driver.submit(0, {{kHeader, 16}, {kSectors, kSize + 1, true}});

  unsigned calls = 0;
  for (; driver.model<virtio::Block>().has_work(); ++calls) {
    driver.model<virtio::Block>().serve(driver.ram, disk);
    driver.bus = restored(driver.bus);
  }
  EXPECT_EQ(calls, 3);
  EXPECT_EQ(disk.moved, kSize);
  EXPECT_TRUE(driver.ram.at(kSectors, kSize) == disk.bytes);
  EXPECT_EQ(driver.rings[0].last_used(driver.ram).len, kSize + 1);
  EXPECT_EQ(load<std::uint16_t>(driver.ram.bytes, driver.rings[0].available_event()), 1);
  InterruptController chips;
  driver.bus.signal(chips);
  EXPECT_EQ(chips.acknowledge(0), 0x41);
}

}  // namespace
}  // namespace twinvm::devices::test
