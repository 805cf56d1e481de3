#include "system/campaign/campaign.h"

namespace twinvm::test {
namespace {

using CampaignProcessor = CampaignTest;

TEST_F(CampaignProcessor, DecidesWhichVectorRegistersAreHit) {
  const std::string line = " --mode performance --target vector --experiments 10 --points 20";
  ASSERT_TRUE(succeeds(on_known_answers("--db v2 --cpu X86-64-v2" + line)));
  EXPECT_NEAR(report("v2").number("variants/0/targets/0/bits"), 16 * 128, 1);
  EXPECT_THAT(run(on_known_answers("--db v2" + line)).err, testing::HasSubstr("its cpu is"));

  if (!__builtin_cpu_supports("avx512bw")) GTEST_SKIP() << "this processor has no AVX-512";
  ASSERT_TRUE(succeeds(on_known_answers("--db host" + line)));
  EXPECT_NEAR(report("host").number("variants/0/targets/0/bits"), 32 * 512 + 8 * 64, 1);
}

}  // namespace
}  // namespace twinvm::test
