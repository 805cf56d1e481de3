#include "devices/rtc.h"

#include <gtest/gtest.h>

#include <vector>

namespace twinvm::devices {
namespace {

class RtcTest : public testing::Test {
 protected:
  using Fields = std::vector<int>;
  /// Thursday 29 February 2024, 23:59:58.
  static constexpr WallTime kStart = 1'709'251'198s;

  int get(std::uint8_t index) {
    rtc.write(0, index, now);
    return rtc.read(1, now);
  }
  void set(std::uint8_t index, std::uint8_t value) {
    rtc.write(0, index, now);
    rtc.write(1, value, now);
  }
  Fields date() { return {get(0x32), get(9), get(8), get(7), get(6), get(4), get(2), get(0)}; }

  Rtc rtc;
  WallTime now = kStart;
};

TEST_F(RtcTest, ShowsTheWallClockInEachFormat) {
  EXPECT_EQ(date(), (Fields{0x20, 0x24, 0x02, 0x29, 5, 0x23, 0x59, 0x58}));
  set(0xb, 0x04);
  EXPECT_EQ(date(), (Fields{20, 24, 2, 29, 5, 0x80 | 11, 59, 58}));
  now += 2s;
  EXPECT_EQ(date(), (Fields{20, 24, 3, 1, 6, 12, 0, 0}));
}

TEST_F(RtcTest, IsValidNeverUpdatingAndQuiet) {
  set(0xa, 0xa6);
  EXPECT_EQ(get(0xa), 0x26);
  EXPECT_EQ(get(0x8d), 0x80);
  set(0x40, 0x5a);
  EXPECT_EQ(get(0x40), 0x5a);
  EXPECT_EQ(rtc.deadline(), kNoDeadline);
}

TEST_F(RtcTest, StandsStillWhileBeingSetAndRunsOnFromThere) {
  set(0xb, 0x82);
  set(0xa, 0x76);
  for (const auto& [index, value] : {std::pair{0x32, 0x19}, {9, 0x99}, {7, 0x31}, {8, 0x12}}) {
    now += 1s;
    set(index, value);
  }
  set(0xb, 0x02);
  set(0xa, 0x26);
  EXPECT_EQ(date(), (Fields{0x19, 0x99, 0x12, 0x31, 6, 0x23, 0x59, 0x58}));
  now += 3s;
  EXPECT_EQ(date(), (Fields{0x20, 0x00, 0x01, 0x01, 7, 0, 0, 1}));
}

TEST_F(RtcTest, InterruptsStayUntilTheFlagsAreRead) {
  set(0xa, 0x2f);
  set(0xb, 0x42);
  EXPECT_EQ(rtc.deadline(), kStart + 500ms);
  rtc.advance(now += 500ms);
  EXPECT_TRUE(rtc.interrupt());
  EXPECT_EQ(rtc.deadline(), kNoDeadline);
  EXPECT_EQ(get(0xc), 0xc0);
  EXPECT_FALSE(rtc.interrupt());

  set(0xa, 0x20);
  set(0xb, 0x12);
  rtc.advance(now = rtc.deadline());
  EXPECT_EQ(now, kStart + 1s);
  EXPECT_EQ(get(0xc), 0x90);
}

TEST_F(RtcTest, TheAlarmMatchesFieldsOrIgnoresThem) {
  set(5, 0x07);
  set(3, 0x30);
  set(1, 0x15);
  set(0xb, 0x22);
  EXPECT_EQ(rtc.deadline(), kStart + 2s + 7h + 30min + 15s);
  set(5, 0xff);
  set(3, 0xc0);
  EXPECT_EQ(rtc.deadline(), kStart + 17s);
  rtc.advance(now += 1h);
  EXPECT_EQ(get(0xc) & 0xa0, 0xa0);
  set(1, 0x61);
  EXPECT_EQ(rtc.deadline(), kNoDeadline);
}

}  // namespace
}  // namespace twinvm::devices
