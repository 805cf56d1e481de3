// Registers are numbers here, as the data sheets give them, so that the models' constants are
// checked too.

#include <gtest/gtest.h>

#include "base/error.h"
#include "devices/interrupt_controller.h"
#include "devices/layout.h"

namespace twinvm::devices {
namespace {

class Interrupts : public testing::Test {
 protected:
  void start_pic(std::uint8_t mode = 0x01) {
    for (const std::uint16_t port : {0x20, 0xa0}) {
      chips.write(port, 0x11);
      chips.write(port + 1, port == 0x20 ? 0x20 : 0x28);
      chips.write(port + 1, port == 0x20 ? 4 : 2);
      chips.write(port + 1, mode);
    }
  }

  void start_apics() {
    for (unsigned cpu = 0; cpu < 4; ++cpu) set(cpu, 0xf0, 0x1ff);
  }

  std::uint32_t get(unsigned cpu, unsigned offset) {
    return chips.read(cpu, PhysicalAddress{0xfee0'0000} + offset, now);
  }
  void set(unsigned cpu, unsigned offset, std::uint32_t value) {
    chips.write(cpu, PhysicalAddress{0xfee0'0000} + offset, value, now);
  }
  void send(std::uint8_t destination, std::uint32_t command) {
    set(0, 0x310, std::uint32_t{destination} << 24);
    set(0, 0x300, command);
  }

  std::uint32_t get_io(std::uint8_t index) {
    chips.write(0, PhysicalAddress{0xfec0'0000}, index, now);
    return chips.read(0, PhysicalAddress{0xfec0'0010}, now);
  }
  void set_io(std::uint8_t index, std::uint32_t value) {
    chips.write(0, PhysicalAddress{0xfec0'0000}, index, now);
    chips.write(0, PhysicalAddress{0xfec0'0010}, value, now);
  }

  /// The vector that a processor takes, or 0.
  int take(unsigned cpu = 0) { return chips.has_interrupt(cpu) ? chips.acknowledge(cpu) : 0; }

  /// Serves each processor, and names those that had an interrupt.
  std::string interrupted() {
    std::string names;
    for (unsigned cpu = 0; cpu < 4; ++cpu) {
      if (take(cpu) != 0) names += std::to_string(cpu);
      set(cpu, 0xb0, 0);
    }
    return names;
  }

  InterruptController chips{4};
  GuestTime now = 1s;
};

TEST_F(Interrupts, PicServesByPriorityAndNests) {
  start_pic();
  for (const unsigned irq : {4, 12}) chips.pulse(irq);
  EXPECT_EQ(take(1), 0);
  EXPECT_EQ(take(), 0x2c);
  EXPECT_EQ(take(), 0);
  chips.pulse(0);
  EXPECT_EQ(take(), 0x20);
  EXPECT_EQ(chips.read(0x20), 0x10);
  chips.write(0x20, 0x0b);
  EXPECT_EQ(chips.read(0x20), 0x05);
  chips.write(0x20, 0x20);
  EXPECT_EQ(take(), 0);
  chips.write(0x20, 0x62);
  EXPECT_EQ(take(), 0x24);
}

TEST_F(Interrupts, PicKeepsAMaskedEdgeAndTakesItOnce) {
  start_pic(0x03);
  chips.write(0x21, 0x10);
  chips.set_line(4, true);
  EXPECT_EQ(take(), 0);
  EXPECT_EQ(chips.read(0x21), 0x10);
  chips.write(0x21, 0);
  EXPECT_EQ(take(), 0x24);
  chips.set_line(4, true);
  EXPECT_EQ(take(), 0);
  chips.pulse(5);
  EXPECT_EQ(take(), 0x25) << "automatic EOI";
}

TEST_F(Interrupts, PicRepeatsALevelUntilItFalls) {
  start_pic(0x03);
  chips.write(0x4d1, 0xff);
  EXPECT_EQ(chips.read(0x4d1), 0xde);
  chips.set_line(10, true);
  EXPECT_EQ(take(), 0x2a);
  EXPECT_EQ(take(), 0x2a);
  chips.set_line(10, false);
  EXPECT_EQ(take(), 0);
}

TEST_F(Interrupts, PicRotatesPollsAndHasASpecialMask) {
  start_pic();
  chips.write(0x20, 0xc4);  // Line 4 is now the least urgent.
  for (const unsigned irq : {1, 5}) chips.pulse(irq);
  chips.write(0x20, 0x0c);
  EXPECT_EQ(chips.read(0x20), 0x85);
  chips.write(0x21, 0x20);
  EXPECT_EQ(take(), 0);
  chips.write(0x20, 0x68);
  EXPECT_EQ(take(), 0x21);
}

TEST_F(Interrupts, PicReachesTheProcessorByEachRoute) {
  start_pic(0x03);
  chips.pulse(1);
  set(0, 0x350, 0x1'0700);
  EXPECT_FALSE(chips.has_interrupt(0));
  set_io(0x10, 0x700);
  EXPECT_TRUE(chips.has_interrupt(0));
  set_io(0x10, 0x1'0000);
  chips.set_apic_present(0, false);
  EXPECT_EQ(take(), 0x21);
}

TEST_F(Interrupts, ApicIdentifiesItself) {
  EXPECT_EQ(get(3, 0x20), 0x0300'0000);
  EXPECT_EQ(get(3, 0x30), 0x5'0014);
  EXPECT_EQ(get(3, 0xe0), 0xffff'ffff);
  EXPECT_EQ(get(3, 0xf0), 0xff);
  set(3, 0x320, 0x40);
  EXPECT_EQ(get(3, 0x320), 0x1'0040) << "masked while the APIC is disabled";
  EXPECT_EQ(get_io(1), 0x17'0020);
  EXPECT_THROW(InterruptController{kMostCpus + 1}, Error);
}

TEST_F(Interrupts, ApicHoldsBackByPriorityClass) {
  set(0, 0x80, 0x55);
  chips.set_cr8(0, 5);
  EXPECT_EQ(get(0, 0x80), 0x55);
  for (const unsigned vector : {0x5f, 0x61, 0x62}) send(0, vector);
  EXPECT_EQ(get(0, 0x230), 0b110);
  EXPECT_EQ(take(), 0x62);
  EXPECT_EQ(get(0, 0x130), 0b100);
  EXPECT_EQ(get(0, 0xa0), 0x60);
  EXPECT_EQ(take(), 0);
  set(0, 0xb0, 0);
  EXPECT_EQ(take(), 0x61);
  set(0, 0xb0, 0);
  EXPECT_EQ(take(), 0);
  chips.set_cr8(0, 4);
  EXPECT_EQ(take(), 0x5f);
}

TEST_F(Interrupts, IpisReachPhysicalAndShorthandDestinations) {
  send(2, 0x40);
  EXPECT_EQ(interrupted(), "") << "a disabled APIC takes none";
  start_apics();
  send(2, 0x40);
  EXPECT_EQ(interrupted(), "2");
  send(0xff, 0x40);
  EXPECT_EQ(interrupted(), "0123");
  send(2, 0x4'0040);
  EXPECT_EQ(interrupted(), "0");
  send(2, 0xc'0040);
  EXPECT_EQ(interrupted(), "123");
}

TEST_F(Interrupts, IpisReachLogicalDestinations) {
  start_apics();
  for (unsigned cpu = 0; cpu < 4; ++cpu) set(cpu, 0xd0, 1 << cpu << 24);
  send(0b1010, 0x840);
  EXPECT_EQ(interrupted(), "13");
  set(1, 0x80, 0x20);
  send(0b1010, 0x940);
  EXPECT_EQ(interrupted(), "3") << "lowest priority";

  for (unsigned cpu = 0; cpu < 4; ++cpu) {
    set(cpu, 0xe0, 0x0fff'ffff);
    set(cpu, 0xd0, (cpu / 2 << 4 | 1 << cpu % 2) << 24);
  }
  send(0x13, 0x840);
  EXPECT_EQ(interrupted(), "23");
}

TEST_F(Interrupts, InitAndStartupStartAProcessorOnce) {
  EXPECT_FALSE(chips.awaits_startup(0));
  for (const std::uint32_t command : {0xc500, 0x8500, 0x0699, 0x0677}) send(1, command);
  const CpuSignals signals = chips.take_signals(1);
  EXPECT_TRUE(signals.init);
  EXPECT_EQ(signals.startup, 0x99);
  EXPECT_FALSE(chips.awaits_startup(1) || chips.has_signals(1));
  EXPECT_TRUE(chips.awaits_startup(2));

  send(1, 0x8500);
  EXPECT_FALSE(chips.has_signals(1)) << "the end of an INIT is not one";
  send(1, 0x400);
  EXPECT_TRUE(chips.take_signals(1).nmi);
  send(1, 0x4500);
  EXPECT_TRUE(chips.awaits_startup(1));
}

TEST_F(Interrupts, AnIllegalVectorIsAnError) {
  set(0, 0x370, 0xfe);
  send(0, 0x05);
  EXPECT_EQ(take(), 0xfe);
  set(0, 0x280, 0);
  EXPECT_EQ(get(0, 0x280), 0x60);
}

TEST_F(Interrupts, AOneShotTimerFiresOnceAtItsDeadline) {
  set(0, 0x320, 0xec);
  set(0, 0x3e0, 0b0011);
  set(0, 0x380, 1000);
  EXPECT_EQ(chips.deadline(), 1s + 16us);
  now += 4us;
  EXPECT_EQ(get(0, 0x390), 750);
  set(0, 0x3e0, 0b1011);
  EXPECT_EQ(chips.deadline(), now + 750ns);
  chips.advance(now + 749ns);
  EXPECT_EQ(take(), 0);
  chips.advance(now += 750ns);
  EXPECT_EQ(take(), 0xec);
  EXPECT_EQ(get(0, 0x390), 0);
  EXPECT_EQ(chips.deadline(), kNoDeadline);
}

TEST_F(Interrupts, APeriodicTimerKeepsItsPhaseAndCannotFlood) {
  set(0, 0x320, 0x2'00ec);
  set(0, 0x380, 500'000);
  chips.advance(now += 10'500us);
  EXPECT_EQ(interrupted(), "0");
  EXPECT_EQ(interrupted(), "");
  EXPECT_EQ(chips.deadline(), 1011ms);

  set(0, 0x380, 1);
  chips.advance(now += 1ms);
  EXPECT_EQ(chips.deadline(), now + kShortestPeriod);
  set(0, 0x320, 0x3'00ec);
  EXPECT_EQ(chips.deadline(), kNoDeadline);
}

TEST_F(Interrupts, IoApicRoutesEdgesAndDropsMaskedOnes) {
  start_apics();
  chips.pulse(kPitIrq);
  set_io(0x15, 3 << 24);
  set_io(0x14, 0x30);
  EXPECT_EQ(interrupted(), "");
  chips.pulse(kPitIrq);
  EXPECT_EQ(take(3), 0x30);
}

TEST_F(Interrupts, IoApicRepeatsALevelAfterEachEnd) {
  chips.set_line(10, true);
  set_io(0x24, 0xa041);
  EXPECT_EQ(take(), 0x41);
  EXPECT_EQ(get(0, 0x1a0), 0b10);
  EXPECT_EQ(get_io(0x24), 0xe041);
  set(0, 0xb0, 0);
  EXPECT_EQ(take(), 0x41);
  chips.set_line(10, false);
  set(0, 0xb0, 0);
  EXPECT_EQ(take(), 0);
  EXPECT_EQ(get_io(0x24), 0xa041);
}

TEST_F(Interrupts, OnlyAnMsiAimedAtTheApicsArrives) {
  start_apics();
  chips.send({0xfee0'2000, 0x51});
  chips.send({0x1'fee0'1000, 0x52});
  EXPECT_EQ(interrupted(), "2");
}

}  // namespace
}  // namespace twinvm::devices
