#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "support/eventually.h"
#include "support/seed.h"
#include "system/campaign/campaign.h"

namespace twinvm::test {
namespace {

using LongCampaignScale = CampaignTest;
using testing::HasSubstr;

TEST_F(LongCampaignScale, AMillionFaultsSurviveAKillAndABrowserShowsTheirNamesAsText) {
  const std::string name = "=1+1;<script>alert('x',1)</script>";
  const std::string line =
      "run --mode performance --experiments 1000000 --target "
      "symbol:never_read,symbol:quarter_live,symbol:" +
      name;
  const Arguments program{"--", guest_program("known_answers"), "1"};
  ASSERT_TRUE(succeeds(campaign(line + " --db db --record-only", program)));
  {
    Running running{campaign(line + " --db db", program)};
    running.close_input();
    ASSERT_TRUE(
        eventually([&] { return sql("db", "SELECT max(id) > 300000 FROM experiments") == "1\n"; },
                   10min, 100ms));
    running.signal(SIGKILL);
    EXPECT_EQ(running.wait().status, 128 + SIGKILL);
  }
  ASSERT_TRUE(succeeds(campaign(line + " --db db", program)));
  EXPECT_EQ(sql("db", "PRAGMA integrity_check; SELECT count(*), max(id) FROM experiments"),
            "ok\n1000000|999999\n");

  // Its faults are those of a campaign that was never killed.
  ASSERT_TRUE(succeeds(campaign(line + " --db part --golden db --shard 0/50", program)));
  EXPECT_EQ(sql("part",
                "ATTACH 'db' AS db; SELECT count(*) FROM experiments JOIN db.experiments USING "
                "(id, executed, address, bits, outcome)"),
            "20000\n");

  ASSERT_TRUE(succeeds(campaign("report --db db --html page.html --csv all.csv")));
  EXPECT_THAT(scratch_.read("all.csv").substr(0, 2000), HasSubstr(",\"'" + name + "\","));
  Arguments browser{"chromium",
                    "--headless",
                    "--disable-gpu",
                    "--disable-background-networking",
                    "--disable-component-update",
                    "--user-data-dir=" + (scratch_ / "profile"),
                    "--dump-dom",
                    "file://" + (scratch_ / "page.html")};
  if (::geteuid() == 0) browser.insert(browser.begin() + 1, "--no-sandbox");
  const std::string document = run({browser}).out;
  EXPECT_THAT(document, HasSubstr("=1+1;&lt;script&gt;alert('x',1)&lt;/script&gt;"));
  EXPECT_THAT(document, testing::Not(testing::ContainsRegex("<script|<img")));
}

TEST_F(LongCampaignScale, ReliableModeLetsNoWrongOutputOfAHundredThousandFaultsOut) {
  const std::string stored = "general,ip,flags,vector,mem";
  const std::string results = "result:integer,result:float,result:vector,result:load,result:store";
  const Arguments sum{guest_program("short_sum")}, odd{guest_program("odd_steps")};
  const Arguments lua{
      "lua5.4", "-e",
      "local n = 0 for i = 1, 300 do n = n + math.sin(i) end print(('%.17g'):format(n):rep(9))"};
  const std::vector<std::tuple<int, std::string, Arguments>> cases{
      {33'000, "--target " + stored, sum},
      {15'000, "--target " + stored, lua},
      {3'000, "--target " + stored, odd},
      {8'000, "--target " + stored + " --fault multi:3", sum},
      {8'000, "--target " + stored + " --fault burst:8", sum},
      {8'000, "--scope process", lua},
      {2'000, "--scope machine --points 100", lua},
      {20'000, "--target " + results, lua},
      {5'000, "--target " + results + " --fault multi:2", sum},
      {250, "--target " + stored + " --fault stuck-0", sum},
      {250, "--target " + stored + " --fault stuck-1", sum},
      {200, "--target " + results + " --fault lasting", sum},
      {1'500, "--target monitor", lua}};
  std::int64_t made = 0, recovered = 0;
  for (const auto& [count, line, program] : cases) {
    std::filesystem::remove(scratch_ / "db");
    ASSERT_TRUE(succeeds(campaign(
        fmt::format("run --db db --prune off --ranking 0 --jobs 2 --seed {} --experiments {} {} --",
                    seed(), count, line),
        program)));
    // A fault that lasts, or one in the monitor, may end the run.
    const bool may_stop = line.find("stuck") != std::string::npos || line.ends_with("lasting") ||
                          line.ends_with("monitor");
    EXPECT_EQ(sql("db", std::string{"SELECT * FROM experiments WHERE outcome "} +
                            (may_stop ? "= 'sdc'" : "NOT IN ('masked', 'recovered')")),
              "")
        << line;
    fmt::print("{}: {}\n", line,
               sql("db",
                   "SELECT group_concat(outcome || ' ' || n, ', ') FROM (SELECT outcome, count(*) "
                   "AS n FROM experiments GROUP BY 1)"));
    std::fflush(stdout);
    made += report("db").count("variants/0/run");
    recovered += report("db").count("outcomes/recovered");
  }
  fmt::print("{} were run, and {} of them recovered\n", made, recovered);
  EXPECT_GE(made, 100'000);
  EXPECT_GT(recovered, 30'000);
}

}  // namespace
}  // namespace twinvm::test
