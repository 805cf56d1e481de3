#include "tools/campaign/settings.h"

#include "unit/campaign/fixture.h"

namespace twinvm::campaign {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

std::vector<Setting> settings_in(std::string_view text) {
  return read_settings(text, "plan.toml", {"experiments", "margin", "target"});
}

TEST(CampaignFile, ReadsTheSameHoweverItWasSaved) {
  for (const char* text : {"target = ['reg', 'mem']\nmargin = 0.01\n",
                           "\xef\xbb\xbftarget = ['reg', 'mem']\r\nmargin = 0.01\r\n",
                           "\n\t target=[ \"reg\" ,\r\n'mem', ]  # both\n\n  margin\t=\t1e-2"}) {
    const std::vector<Setting> settings = settings_in(text);
    ASSERT_EQ(settings.size(), 2) << text;
    EXPECT_THAT(settings[0].values, ElementsAre("reg", "mem"));
    EXPECT_THAT(settings[1].values, ElementsAre("0.01"));
  }
}

TEST(CampaignFile, NamesWhatIsWrongWithItsLine) {
  EXPECT_EQ(refusal([] { settings_in("margin = 0.1\r\n\r\nexperimnets = 5\r\n"); }),
            "plan.toml:3: unknown key 'experimnets'; did you mean 'experiments'?");
  EXPECT_THAT(refusal([] { settings_in("\n[faults]\ntarget = 'reg'"); }),
              StartsWith("plan.toml:2: unknown section 'faults'"));
  EXPECT_THAT(refusal([] { settings_in("\n\ntarget = reg"); }), StartsWith("plan.toml:3: "));
  EXPECT_THAT(refusal([] { settings_in("margin = 2027-01-03"); }),
              StartsWith("plan.toml:1: margin: "));
}

TEST(CampaignFile, SplitsListsButNotNames) {
  EXPECT_THAT(split_list("reg, symbol:f<a, b>(int, char) ,ip"),
              ElementsAre("reg", "symbol:f<a, b>(int, char)", "ip"));
}

}  // namespace
}  // namespace twinvm::campaign
