// Wrong usage ends with status 125 and one line that names the cause.

#include <gmock/gmock.h>

#include "support/experiment.h"

namespace twinvm::test {
namespace {

void expect_refusal(Arguments arguments, const std::string& cause) {
  arguments.insert(arguments.begin(), twinvm_binary());
  const Outcome outcome = run({arguments});
  EXPECT_EQ(outcome.status, 125) << cause;
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, testing::StartsWith("twinvm: "));
  EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
}

TEST(Usage, EachMistakeIsNamed) {
  expect_refusal({}, "a command is missing");
  expect_refusal({"exce"}, "exce");
  expect_refusal({"exec"}, "a program is missing");
  expect_refusal({"exec", "--mod", "x", "--", "true"}, "--mod");
  expect_refusal({"exec", "--mode"}, "--mode");
  expect_refusal({"exec", "--mode", "fast", "true"}, "'fast' is not a mode");
  expect_refusal({"exec", "--interval", "10", "true"}, "--interval: '10' is not a time");
  expect_refusal({"exec", "--cpus", "0", "true"}, "--cpus: 0 is out of range");
  expect_refusal({"exec", "--fault-rate", "-1", "true"}, "--fault-rate");
  expect_refusal({"exec", "--inject", "reg=rbz", "true"}, "'rbz' is not a register");
  expect_refusal({"exec", "--inject", "mem=nothing", "true"}, "no symbol 'nothing'");
  expect_refusal({"exec", "--report", "/nonexistent/report", "true"}, "/nonexistent/report");
  expect_refusal({"exec", "--paused", "true"}, "--qmp");
  expect_refusal({"ctl", "/nonexistent/socket", "status"}, "/nonexistent/socket");
  expect_refusal({"ctl", "socket", "dance"}, "'dance' is unknown");
}

TEST(Usage, TheGuestsArgumentsAreItsOwn) {
  const Outcome outcome = run({{twinvm_binary(), "exec", "--mode=performance", "printf", "%s|",
                                "--mode", "[a,b]", "", "--", "-h", "boot"}});
  EXPECT_EQ(outcome, (Outcome{0, "--mode|[a,b]||--|-h|boot|", ""}));
}

TEST(Usage, TheReportIsWrittenHoweverTheRunEnds) {
  Experiment experiment;
  EXPECT_EQ(experiment.run({{"no such \xff program"}}).status, 127);
  EXPECT_EQ(experiment.report().count("exit_status"), 127);
}

}  // namespace
}  // namespace twinvm::test
