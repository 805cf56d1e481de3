#include "system/campaign/campaign.h"

#include <sstream>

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

}  // namespace twinvm::test
