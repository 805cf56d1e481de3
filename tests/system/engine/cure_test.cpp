// Unstable instructions that no loader can find.

#include <gmock/gmock.h>

#include "support/experiment.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

/// Where the program says that it put its code, plus an offset.
std::string address_in(const Outcome& outcome, std::uint64_t offset) {
  const std::uint64_t code = std::stoull(outcome.err.substr(outcome.err.find("0x")), nullptr, 16);
  return (std::ostringstream{} << std::showbase << std::hex << code + offset).str();
}

TEST(EngineCure, RewritesAHiddenRdrand) {
  Experiment experiment;
  const Outcome outcome = experiment.run({{guest_program("generated"), "hidden", "rdrand"}});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "plausible\n");
  EXPECT_EQ(experiment.report().count("instructions_rewritten"), 1);
  EXPECT_THAT(experiment.events(), HasSubstr(R"("address":")" + address_in(outcome, 0)));
}

// Where KVM traps RDTSC there is nothing to cure.
TEST(EngineCure, RunsAHiddenRdtsc) {
  Experiment experiment;
  const Outcome outcome = experiment.run({{guest_program("generated"), "hidden", "rdtsc"}});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "plausible\n");
}

TEST(EngineCure, NamesAnInstructionThatIsWrittenAnewForEachRun) {
  Experiment experiment;
  const Outcome outcome = experiment.run({{guest_program("generated"), "elusive", "rdrand"}});
  EXPECT_EQ(outcome.status, 123);
  EXPECT_THAT(outcome.err, HasSubstr("rdrand at " + address_in(outcome, 0)));
}

}  // namespace
}  // namespace twinvm::test
