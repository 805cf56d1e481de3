// What real processors do and emulated ones do not, on a back end that imitates it.

#include <gmock/gmock.h>

#include <csignal>

#include "backends/cpu/cpuid.h"
#include "base/cores.h"
#include "support/product.h"
#include "support/seed.h"
#include "system/boot/boot.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class HardwareTest : public BootTest {
 protected:
  Command quirky(const std::string& quirk, const Arguments& rest) const {
    Command command{
        .arguments = {std::filesystem::path{twinvm_binary()}.replace_filename("tests/quirky"),
                      quirk, std::to_string(seed()), scratch_.path()},
        .timeout = 10min};
    command.arguments.insert(command.arguments.end(), rest.begin(), rest.end());
    return command;
  }

  /// The quirk must have had its chances, and changed nothing.
  void expect_harmless(const std::string& quirk, const Arguments& rest,
                       const std::string& output) const {
    const Outcome outcome = run(quirky(quirk, rest));
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(program_output(outcome.out), output);
    EXPECT_THAT(outcome.err, testing::ContainsRegex("twinvm: [1-9][0-9]* chances"));
    EXPECT_TRUE(never_diverged());
  }

  void expect_harmless_to_linux(const std::string& quirk, std::string_view image) const {
    // Children get their parent's pages as unused, and so does a process that clears the
    // references.
    const auto folder = image_folder(image);
    expect_harmless(
        quirk,
        {"boot", "256M", folder / "vmlinuz", folder / "initrd",
         R"(job="for i in 1 2 3; do echo 1 >/proc/$$/clear_refs; seq $i | wc -l; done")"},
        "1\n2\n3\njob ended with status 0\n");
  }

  static Arguments timer() { return {"boot", "16M", guest_program("bare_timer")}; }
};

using BootHardware = HardwareTest;

TEST_F(BootHardware, TheResumeFlagNeverReachesAStack) {
  expect_harmless("resume-flag", timer(), "ticks 10\nearly 0\n");
}

TEST_F(BootHardware, APairKeepsToOneKindOfCore) {
  if (usable_cores().size() < 2) GTEST_SKIP() << "this needs two cores";
  expect_harmless("hybrid", timer(), "ticks 10\nearly 0\n");
}

TEST_F(BootHardware, FastStringsAreOnAndAGuestResumesOnAHostWithNarrowerAddresses) {
  const std::string identity = "address bits 36\nfast strings 1\n";
  Running first{bare("identity", {"--checkpoint-dir", scratch_ / "saves"})};
  ASSERT_TRUE(first.await("strings 1\n")) << first.out();
  first.signal(SIGTERM);
  EXPECT_EQ(first.wait().out, identity);

  Command resume = quirky("narrow", {"resume", scratch_ / "saves"});
  resume.input = "x";
  EXPECT_EQ(run(resume).out, identity);
}

TEST_F(BootHardware, MoreMemoryThanTheHostCanAddressIsRefused) {
  const Outcome outcome = run(quirky("narrow", {"boot", "40G", guest_program("bare_timer")}));
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err,
              HasSubstr("needs physical addresses of 37 bits, and this host's have 36"));
}

class LongBootHardware : public HardwareTest, public testing::WithParamInterface<std::string> {};

INSTANTIATE_TEST_SUITE_P(, LongBootHardware, testing::Values("cloud", "6.12"));

TEST_P(LongBootHardware, SpeculationFindsEveryAccessedBitSet) {
  expect_harmless_to_linux("accessed", GetParam());
}

TEST_P(LongBootHardware, XsaveLeavesTheSameBytes) {
  if (!cpu::Cpuid{{cpu::ask_processor(cpu::leaf::kVendor)}}.is_amd())
    GTEST_SKIP() << "only AMD's XSAVE gets a trap";
  expect_harmless_to_linux("xsave", GetParam());
}

using LongBootSoak = HardwareTest;

TEST_F(LongBootSoak, TheDoctorTriesProgramsAndAKernel) {
  const Outcome outcome = run({.arguments = {twinvm_binary(), "doctor", "--soak", "--for", "9s",
                                             "--kernel", image_folder("cloud") / "vmlinuz"},
                               .timeout = 10min});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, testing::ContainsRegex("Kernels +holds: 0 divergences in [1-9]"));
}

/// A virtual machine does not see the kinds of its host's cores.
TEST_F(LongBootSoak, CoresThatDifferUnseenLetNothingWrongOut) {
  if (usable_cores().size() < 2) GTEST_SKIP() << "this needs two cores";
  const Outcome outcome =
      run(quirky("hidden-hybrid", {"boot", "16M", guest_program("bare_flood")}));
  EXPECT_GE(report().count("divergences"), 1) << outcome;
  EXPECT_TRUE(numbered_lines("line ", 0, 1999).starts_with(outcome.out)) << outcome;
}

TEST(Doctor, SoaksProgramsAndDescribesTheHost) {
  const Outcome outcome = run({.arguments = {twinvm_binary(), "doctor", "--soak", "--for", "3s"}});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, testing::ContainsRegex("Direct +holds: 0 divergences in [1-9]"));
  EXPECT_THAT(outcome.out, HasSubstr("microcode"));
}

}  // namespace
}  // namespace twinvm::test
