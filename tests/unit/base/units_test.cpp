#include "base/units.h"

#include <gtest/gtest.h>

#include "base/bytes.h"
#include "base/error.h"

namespace twinvm {
namespace {

TEST(Units, TimesTakeAUnit) {
  EXPECT_EQ(parse_duration("10ms"), 10ms);
  EXPECT_EQ(parse_duration(" 1.5 s"), 1500ms);
  EXPECT_EQ(parse_duration("2min"), 2min);
  EXPECT_EQ(parse_duration("0"), 0s);
  for (const char* text : {"", "10", "ms", "-1s", "1,5s", "10 parsecs", "nans", "infs"}) {
    EXPECT_THROW(parse_duration(text), Error) << text;
  }
}

TEST(Units, SizesAreBinaryAndDefaultToMiB) {
  EXPECT_EQ(parse_size("512"), 512 * kMiB);
  EXPECT_EQ(parse_size("512M"), 512 * kMiB);
  EXPECT_EQ(parse_size("2GiB"), 2 * kGiB);
  EXPECT_EQ(parse_size("1.5g"), 1536 * kMiB);
  for (const char* text : {"", "G", "-1G", "2X", "99999999999T"}) {
    EXPECT_THROW(parse_size(text), Error) << text;
  }
}

TEST(Units, NumbersAreDecimalOrHexadecimal) {
  EXPECT_EQ(parse_number("010"), 10);
  EXPECT_EQ(parse_number("0xffffffffffffffff"), ~0ULL);
  for (const char* text : {"", "0x", "12a", "-1", "18446744073709551616"}) {
    EXPECT_THROW(parse_number(text), Error) << text;
  }
}

}  // namespace
}  // namespace twinvm
