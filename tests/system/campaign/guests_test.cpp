#include <filesystem>

#include "support/seed.h"
#include "system/boot/boot.h"
#include "system/campaign/campaign.h"

namespace twinvm::test {
namespace {

std::int64_t failures_in(const Report& report, const std::string& variant) {
  return report.count(variant + "experiments") - report.count(variant + "outcomes/masked") -
         report.count(variant + "outcomes/recovered");
}

using LongCampaign = CampaignTest;

TEST_F(LongCampaign, ReliableModeLetsNoFaultThroughInRealPrograms) {
  const std::vector<Arguments> programs{{"gzip", "-9"},
                                        {"sort"},
                                        {"lua5.4", "-e",
                                         "local n = 0 for w in io.read('a'):gmatch('%d+') do n = "
                                         "(n * 31 + w) % 1000003 end print(n)"}};
  std::string numbers;
  for (std::uint64_t i = 0; i < 10'000; ++i) numbers += std::to_string(i * i % 99'991) + '\n';
  scratch_.write("numbers", numbers);

  std::int64_t recovered = 0;
  for (const Arguments& program : programs) {
    const std::string start =
        "run --input numbers --seed " + std::to_string(seed()) + " --db " + program[0];
    ASSERT_TRUE(succeeds(campaign(start + " --mode reliable --experiments 3400 --", program)));
    ASSERT_TRUE(succeeds(campaign(start + " --mode performance --experiments 1000 --", program)));
    const Report found = report(program[0]);
    EXPECT_GT(found.count("variants/0/outcomes/sdc"), 0) << program[0];
    EXPECT_GT(found.count("variants/0/outcomes/crash"), 0) << program[0];
    EXPECT_EQ(found.count("variants/1/experiments"), 3400);
    EXPECT_EQ(failures_in(found, "variants/1/"), 0)
        << sql(program[0],
               "SELECT * FROM experiments WHERE mode = 'reliable' AND outcome NOT IN ('masked', "
               "'recovered')");
    std::cout << run(campaign("report --db " + program[0])).out;
    recovered += found.count("variants/1/outcomes/recovered");
  }
  EXPECT_GE(recovered, 500);
}

TEST_F(LongCampaign, SlurmComesToTheSameResults) {
  constexpr int kCannotHaveSlurm = 77;
  const std::string database = "it's 100% $(odd).db";
  const std::string plan = " --mode both --experiments 60 ";
  Command submit = campaign("submit --shards 3 --wait --sbatch=--time=10 --points 100" + plan,
                            {"--db", database, "--", guest_program("known_answers")});
  submit.arguments.insert(submit.arguments.begin(),
                          {source_path("tests/system/campaign/with-slurm"), scratch_ / "slurm"});
  const Outcome outcome = run(submit);
  if (outcome.status == kCannotHaveSlurm) GTEST_SKIP() << outcome.err;
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(report(database).count("experiments"), 120);
  EXPECT_EQ(report(database + ".shards/2.db").count("experiments"), 40);

  ASSERT_TRUE(succeeds(campaign("run --db here" + plan, {"--golden", database})));
  EXPECT_EQ(results(database), results("here"));
}

using BootCampaign = CampaignTest;

TEST_F(BootCampaign, AKernelsAccumulatorIsSdcOrRecovered) {
  ASSERT_TRUE(
      succeeds(campaign("run --db db --mode both --target symbol:accumulator --function compute "
                        "--experiments 4 --points 30 --memory 16M --kernel",
                        {guest_program("bare_accumulate")})));
  EXPECT_EQ(sql("db", "SELECT DISTINCT mode, outcome, symbol FROM experiments ORDER BY mode"),
            "performance|sdc|accumulator\nreliable|recovered|accumulator\n");
}

TEST_F(BootCampaign, AFlipInVectorRegistersThatAreTurnedOffIsRecovered) {
  ASSERT_TRUE(
      succeeds(campaign("run --db db --target vector --function compute --experiments 2 "
                        "--points 10 --memory 16M --kernel",
                        {guest_program("bare_accumulate")})));
  EXPECT_EQ(sql("db", "SELECT DISTINCT outcome FROM experiments"), "recovered\n");
}

TEST_F(BootCampaign, AFailedReadReachesTheKernelAndTheDiskStaysAsItIs) {
  const std::string contents(4096, 'x');
  scratch_.write("disk", contents);
  scratch_.write("keys", "wrq");
  ASSERT_TRUE(
      succeeds(campaign("run --db db --mode performance --target read-error --experiments 1 "
                        "--points 5 --memory 16M --disk disk --input keys --kernel",
                        {guest_program("bare_disk")})));
  EXPECT_EQ(sql("db", "SELECT outcome, output LIKE '%read 1%' FROM experiments"), "sdc|1\n");
  EXPECT_TRUE(scratch_.read("disk") == contents);
}

using LongBootCampaign = CampaignTest;

TEST_F(LongBootCampaign, LinuxMissesADroppedPacket) {
  const auto image = image_folder("cloud");
  ASSERT_TRUE(succeeds(
      campaign("run --db db --mode performance --target packet-drop --experiments 8 --points 30 "
               "--memory 128M --net user,restrict",
               {"--kernel", image / "vmlinuz", "--initrd", image / "initrd", "--append",
                "ipv6.disable=1 job=\"arping -q -c 1 -w 2 10.0.2.2\""})));
  // Without the reply, arping fails. Without the request, nothing was sent.
  const std::string no_reply = "output LIKE '%status 1%'";
  const std::string no_request = "detail LIKE 'handle % is missing'";
  EXPECT_EQ(
      sql("db", "SELECT DISTINCT outcome, " + no_reply + " OR " + no_request + " FROM experiments"),
      "sdc|1\n");
}

// A flip that lingers means running the rest of the boot, and those in general registers seldom do.
TEST_F(LongBootCampaign, RunsOnLinux) {
  const auto image = image_folder("cloud");
  ASSERT_TRUE(
      succeeds(campaign("run --db db --target general --experiments 100 --points 100 --memory 128M",
                        {"--kernel", image / "vmlinuz", "--initrd", image / "initrd", "--append",
                         "job=\"seq 1000 | sha256sum\""})));
  EXPECT_EQ(report("db").count("experiments"), 100);
  EXPECT_EQ(failures_in(report("db"), ""), 0) << report("db");
  EXPECT_GT(report("db").count("outcomes/recovered"), 0);
}

}  // namespace
}  // namespace twinvm::test
