// What the first release stored of a program with a shared mapping. It ran on the nested host's
// processor, which every machine has. See tests/data/mapping.

#include <filesystem>

#include <gmock/gmock.h>
#include "support/product.h"
#include "support/scratch.h"

namespace twinvm::test {
namespace {

TEST(NestedVersion1, ARecordingReplaysACheckpointGoesOnAndACampaignIsExtended) {
  const Scratch scratch;
  std::filesystem::copy(source_path("tests/data/mapping/version-1"), scratch.path(),
                        std::filesystem::copy_options::recursive);
  const auto in_scratch = [&](const Arguments& arguments, const std::string& input = "") {
    return run({.arguments = arguments, .input = input, .directory = scratch.path()});
  };
  const Outcome outcome = in_scratch({twinvm_binary(), "nested", "--", "bash", "-ec", R"(
      "$0" replay --verify recording >replayed
      printf cd | "$0" resume saves >resumed
      "$0" campaign rerun --db campaign.db 16 >rerun
      "$0" campaign run --db campaign.db --mode performance --experiments 25)",
                                      twinvm_binary()});
  ASSERT_EQ(outcome.status, 0) << outcome;

  EXPECT_EQ(scratch.read("replayed"), in_scratch({guest_program("map_keys")}, "abc").out);
  EXPECT_EQ("\n\n" + scratch.read("resumed"), in_scratch({guest_program("map_keys")}, "abcd").out);
  EXPECT_THAT(scratch.read("rerun"),
              testing::ContainsRegex("rbp, bit 22\n(.*\n)*outcome +sdc, as before"));
  EXPECT_EQ(in_scratch({"sqlite3", "campaign.db", "SELECT count(*) FROM experiments"}).out, "45\n");
}

}  // namespace
}  // namespace twinvm::test
