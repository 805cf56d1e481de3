#include "system/campaign/campaign.h"

#include <sstream>
#include "support/seed.h"

namespace twinvm::test {

Command CampaignTest::campaign(std::string_view line, const Arguments& more) const {
  Arguments arguments{twinvm_binary(), "campaign"};
  std::istringstream words{std::string{line}};
  for (std::string word; words >> word;) arguments.push_back(word);
  arguments.insert(arguments.end(), more.begin(), more.end());
  return {.arguments = arguments, .directory = scratch_.path(), .timeout = 20min};
}

Command CampaignTest::on_known_answers(std::string_view line, const Arguments& more) const {
  Command command = campaign("run --points 100 " + std::string{line}, more);
  command.arguments.insert(command.arguments.end(), {"--", guest_program("known_answers")});
  return command;
}

testing::AssertionResult CampaignTest::succeeds(const Command& command) {
  const Outcome outcome = run(command);
  return outcome.status == 0 ? testing::AssertionSuccess() : testing::AssertionFailure() << outcome;
}

Report CampaignTest::report(const std::string& database) const {
  return Report{scratch_.write("report.json", run(campaign("report --json --db", {database})).out)};
}

std::string CampaignTest::sql(const std::string& database, const std::string& query) const {
  const Outcome outcome = run({.arguments = {"sqlite3", "-cmd", ".timeout 60000", database, query},
                               .directory = scratch_.path()});
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome.out;
}

std::string CampaignTest::results(const std::string& database) const {
  return sql(database,
             "SELECT mode, id, target, at_ns, replica, place, bits, address, instruction, outcome "
             "FROM experiments ORDER BY mode, id");
}

int CampaignTest::check_pruning(const std::string& line, const Arguments& program) const {
  for (const char* name : {"pruned", "plain"}) std::filesystem::remove(scratch_ / name);
  const std::string start = "run --ranking 0 --seed " + std::to_string(seed()) + " " + line;
  EXPECT_TRUE(succeeds(campaign(start + " --db pruned --", program)));
  EXPECT_TRUE(succeeds(campaign(start + " --db plain --prune off --golden pruned --", program)));
  const std::string both = "ATTACH 'plain' AS plain; SELECT ";
  const std::string pairs =
      " FROM experiments AS a JOIN plain.experiments AS b USING (mode, id) WHERE ";
  EXPECT_EQ(
      sql("pruned",
          both + "mode, id, a.place, a.bits, a.object, a.basis, a.outcome, b.outcome, b.detail" +
              pairs + "a.outcome != b.outcome OR a.executed != b.executed OR a.bits != b.bits"),
      "")
      << program[0];
  return std::stoi(
      sql("pruned", both + "count(*)" + pairs + "a.basis != 'run' AND b.basis = 'run'"));
}

}  // namespace twinvm::test
