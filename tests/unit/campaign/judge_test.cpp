#include "tools/campaign/judge.h"

#include "unit/campaign/fixture.h"

namespace twinvm::campaign {
namespace {

experiment::Output output_with(const std::string& name, std::string_view text) {
  return {.written = {{name, {{0, copy_of(bytes_of_text(text))}}}}};
}

TEST(CampaignJudge, IsAskedAboutEveryOutputThatDiffers) {
  const experiment::Judge ignoring_case = command_judge("diff -i\n");
  experiment::Output faulty = output_with("stdout", "ABC\n");
  EXPECT_TRUE(ignoring_case(output_with("stdout", "abc\n"), faulty));
  EXPECT_FALSE(ignoring_case(output_with("stdout", "abd\n"), faulty));
  faulty.exit_status = 1;
  EXPECT_FALSE(ignoring_case(output_with("stdout", "abc\n"), faulty));
  faulty.exit_status = 0;
  faulty.written["/new/file"][0] = {'x'};
  EXPECT_FALSE(ignoring_case(output_with("stdout", "abc\n"), faulty));
}

TEST(CampaignJudge, GetsANameFromTheGuestAsText) {
  const test::Scratch scratch;
  const std::string name = "../$(touch " + scratch / "harm" + ")";
  const std::string command = "printenv TWINVM_OUTPUT >" + scratch / "name" + "; true";
  EXPECT_TRUE(command_judge(command)(output_with(name, "a"), output_with(name, "b")));
  EXPECT_EQ(scratch.read("name"), name + '\n');
  EXPECT_FALSE(std::filesystem::exists(scratch / "harm"));
}

TEST(CampaignJudge, ThatIsBrokenGivesNoVerdict) {
  const experiment::Output golden = output_with("stdout", "a");
  EXPECT_THAT(refusal([&] { try_judge("false", golden); }), testing::HasSubstr("rejects"));
  EXPECT_THAT(refusal([&] { command_judge("no-such-judge")(golden, {}); }),
              testing::HasSubstr("could not run"));
}

}  // namespace
}  // namespace twinvm::campaign
