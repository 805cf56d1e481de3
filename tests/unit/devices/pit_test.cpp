#include "devices/pit.h"

#include <gtest/gtest.h>

namespace twinvm::devices {
namespace {

constexpr GuestTime at(std::uint64_t ticks) { return Pit::kFrequency.time_of(ticks); }

Pit programmed(std::uint8_t control, std::uint16_t count) {
  Pit pit;
  const std::uint16_t port = 0x40 + (control >> 6);
  pit.write(0x43, control, 0s);
  pit.write(port, count, 0s);
  pit.write(port, count >> 8, 0s);
  return pit;
}

unsigned count(Pit& pit, std::uint16_t port, GuestTime now) {
  const unsigned low = pit.read(port, now);
  return pit.read(port, now) << 8 | low;
}

bool speaker_output(Pit& pit, GuestTime now) { return (pit.read(0x61, now) & 0x20) != 0; }

TEST(Frequency, IsExactAfterACentury) {
  constexpr Duration kCentury = 24h * 36'525;
  EXPECT_EQ(Pit::kFrequency.ticks_in(kCentury), 1'193'182ULL * (kCentury / 1s));
  const std::uint64_t ticks = Pit::kFrequency.ticks_in(kCentury) + 12'345;
  EXPECT_EQ(Pit::kFrequency.ticks_in(at(ticks)), ticks);
  EXPECT_EQ(Pit::kFrequency.ticks_in(at(ticks) - 1ns), ticks - 1);
}

TEST(Pit, IsSilentUntilProgrammed) { EXPECT_EQ(Pit{}.deadline(), kNoDeadline); }

TEST(Pit, ARateGeneratorTicksWithoutDriftAndJoinsMissedTicks) {
  Pit pit = programmed(0x34, 1193);
  for (std::uint64_t tick = 1; tick <= 1000; ++tick) {
    ASSERT_EQ(pit.deadline(), at(tick * 1193));
    ASSERT_FALSE(pit.advance(pit.deadline() - 1ns));
    ASSERT_TRUE(pit.advance(pit.deadline()));
  }
  EXPECT_TRUE(pit.advance(at(2000 * 1193)));
  EXPECT_EQ(pit.deadline(), at(2001 * 1193));
  EXPECT_EQ(count(pit, 0x40, at(2000 * 1193 + 93)), 1100);
}

TEST(Pit, OneShotModesFireOnce) {
  for (const auto& [control, ticks] : {std::pair{0x30, 0x1'0000}, {0x38, 0x1'0001}}) {
    Pit pit = programmed(control, 0);
    EXPECT_EQ(pit.deadline(), at(ticks));
    EXPECT_TRUE(pit.advance(1s));
    EXPECT_EQ(pit.deadline(), kNoDeadline);
  }
}

TEST(Pit, AControlWordStopsTheChannelButKeepsADueTick) {
  Pit pit = programmed(0x34, 1000);
  pit.write(0x43, 0x30, at(1500));
  EXPECT_TRUE(pit.advance(at(1500)));
  EXPECT_EQ(pit.deadline(), kNoDeadline);
}

TEST(Pit, ALatchHoldsUntilItIsRead) {
  Pit pit = programmed(0x70, 5000);
  pit.write(0x43, 0x40, at(1000));
  pit.write(0x43, 0x40, at(2000));
  EXPECT_EQ(count(pit, 0x41, at(3000)), 4000);
  EXPECT_EQ(count(pit, 0x41, at(3000)), 2000);
  pit.write(0x43, 0xc4, at(5001));
  EXPECT_EQ(pit.read(0x41, 1s), 0xb0);
  EXPECT_EQ(count(pit, 0x41, 1s), 0xffff);
}

TEST(Pit, TheThirdChannelCountsWhileItsGateIsHigh) {
  Pit pit = programmed(0xb0, 1000);
  pit.write(0x61, 1, 1s);
  pit.write(0x61, 0, 1s + at(400));
  EXPECT_EQ(count(pit, 0x42, 2s), 600);
  pit.write(0x61, 1, 2s);
  EXPECT_FALSE(speaker_output(pit, 2s + at(599)));
  EXPECT_TRUE(speaker_output(pit, 2s + at(600)));
  EXPECT_EQ(pit.deadline(), kNoDeadline);
}

TEST(Pit, TheGateTriggersAOneShot) {
  Pit pit = programmed(0xb2, 100);
  EXPECT_TRUE(speaker_output(pit, 1s));
  pit.write(0x61, 1, 1s);
  pit.write(0x61, 0, 1s + at(10));
  EXPECT_FALSE(speaker_output(pit, 1s + at(99)));
  EXPECT_TRUE(speaker_output(pit, 1s + at(100)));
}

TEST(Pit, ASquareWaveCountsByTwosHereInBcd) {
  Pit pit = programmed(0xb7, 0x1000);
  pit.write(0x61, 1, 0s);
  EXPECT_EQ(count(pit, 0x42, at(10)), 0x980);
  EXPECT_TRUE(speaker_output(pit, at(499)));
  EXPECT_FALSE(speaker_output(pit, at(500)));
  EXPECT_EQ(count(pit, 0x42, at(510)), 0x980);
}

TEST(Pit, CannotFlood) {
  Pit pit = programmed(0x34, 2);
  EXPECT_TRUE(pit.advance(1s));
  EXPECT_EQ(pit.deadline(), 1s + kShortestPeriod);
}

}  // namespace
}  // namespace twinvm::devices
