// Which back end a guest gets, and what the direct one refuses.

#include <gmock/gmock.h>

#include <csignal>

#include "support/experiment.h"
#include "support/hosts.h"

namespace twinvm::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string host_of(const std::string& variable, const Arguments& options) {
  Experiment experiment;
  EXPECT_EQ(
      experiment.run({.arguments = {"true"}, .environment = {{"TWINVM_HOST", variable}}}, options)
          .err,
      "");
  return experiment.report().text("host");
}

void expect_refusal(const Command& command, const std::string& cause) {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 125) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr(cause));
}

TEST(DirectChoice, IsSilentAndIsWhatTheDoctorSays) {
  const Outcome doctor =
      run({.arguments = {twinvm_binary(), "doctor"},
           .environment = {{"TWINVM_HOST", ""}, {"XDG_CACHE_HOME", "/dev/null"}}});
  EXPECT_THAT(doctor.out,
              AllOf(HasSubstr("Direct       yes\n"), HasSubstr(" us on the direct back end\n")));
  EXPECT_THAT(doctor.out,
              HasSubstr(host_of("", {}) == "direct" ? "exec  runs on the direct back end"
                                                    : "exec  runs on this host's KVM"));
}

TEST(DirectChoice, TheOptionGoesBeforeTheEnvironment) {
  EXPECT_EQ(host_of("Direct", {}), "direct");
  EXPECT_EQ(host_of("nested", {"--host", "direct"}), "direct");
  Command command = under_exec({{"true"}});
  command.environment = {{"TWINVM_HOST", "kvm"}};
  expect_refusal(command, "TWINVM_HOST: 'kvm' is not a host");
}

TEST(DirectChoice, AFaultInAControlRegisterTakesKvm) {
  REQUIRE_KVM();
  EXPECT_EQ(host_of("direct", {"--inject", "reg=cr2,bit=3,at=0ms"}), "native");
}

TEST(DirectRefusals, NameWhatHasNoMeaningThere) {
  const Scratch scratch;
  expect_refusal(under_exec({{"true"}}, {"--host", "direct", "--inject", "reg=cr3,bit=12"}),
                 "a fault in cr3 has no meaning here");
  expect_refusal({{twinvm_binary(), "campaign", "run", "--db", scratch / "db", "--host", "direct",
                   "--target", "control", "--points", "2", "--", "true"}},
                 "a fault in cr0 has no meaning here");
  expect_refusal({{twinvm_binary(), "boot", "--host", "direct", "--memory", "16M", "--kernel",
                   guest_program("bare_echo")}},
                 "a kernel needs KVM");
  expect_refusal(
      {{"bash", "-c", "ulimit -f 1000; exec \"$0\" exec --host direct -- true", twinvm_binary()}},
      "ulimit -f");
}

TEST(DirectRefusals, StopAProgramThatUsesRegistersWhichAreNotSaved) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "this processor has no AVX2";
  const Outcome outcome = run(under_exec({{guest_program("odd_exits"), "avx_regardless"}},
                                         {"--host", "direct", "--cpu", "x86-64-v2"}));
  EXPECT_EQ(outcome.status, 128 + SIGSEGV);
  EXPECT_THAT(outcome.err, HasSubstr("vector registers that its processor does not have"));
}

}  // namespace
}  // namespace twinvm::test
