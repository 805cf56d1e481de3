#include "tools/control/framer.h"

#include <gtest/gtest.h>

#include <vector>

#include "base/error.h"

namespace twinvm::control {
namespace {

using Texts = std::vector<std::string>;

Texts byte_by_byte(std::string_view stream) {
  Framer framer;
  Texts texts;
  for (const char c : stream) {
    framer.feed({&c, 1});
    while (auto text = framer.next()) texts.push_back(*text);
  }
  return texts;
}

TEST(Framer, NeedsNoDelimiterAndAllowsLineBreaks) {
  EXPECT_EQ(byte_by_byte("{}\r\n {\"a\":\n[{}]}{"), (Texts{"{}", "{\"a\":\n[{}]}"}));
}

TEST(Framer, IgnoresBracketsInStrings) {
  const std::string text = R"({"a":"}\"}\\"})";
  EXPECT_EQ(byte_by_byte(text + "{}"), (Texts{text, "{}"}));
}

TEST(Framer, GetsBackInStepAfterRubbish) {
  EXPECT_EQ(byte_by_byte("help\n}{\"a\xff{}"), (Texts{"help\n", "}", "{\"a\xff", "{}"}));
}

TEST(Framer, RefusesWhatIsTooLongOrTooDeep) {
  EXPECT_THROW(byte_by_byte("{" + std::string(Framer::kLongestText, ' ')), Error);
  EXPECT_THROW(byte_by_byte(std::string(Framer::kDeepest + 1, '[')), Error);
}

TEST(Framer, TurnsSingleQuotesIntoJson) {
  EXPECT_EQ(byte_by_byte(R"({'a':'}"\'\"\\',"b":"'\'"}{})"),
            (Texts{R"({"a":"}\"'\"\\","b":"''"})", "{}"}));
}

}  // namespace
}  // namespace twinvm::control
