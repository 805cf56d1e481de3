#include <gmock/gmock.h>

#include <filesystem>
#include <tuple>

#include "backends/kvm/tsc.h"
#include "backends/nested/host.h"
#include "support/loopback.h"
#include "support/product.h"
#include "support/seed.h"
#include "system/boot/boot.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kBanner = "Leave it with poweroff.";
constexpr std::string_view kJobDone = "job ended with status 0\n";

std::string job(const std::string& commands) { return "job=\"" + commands + "\""; }

class LinuxTest : public BootTest {
 protected:
  static Arguments with_faults(Arguments options, const std::string& rate) {
    options.insert(options.end(), {"--fault-rate", rate, "--seed", std::to_string(seed())});
    return options;
  }

  /// Runs root/jobs/compete, and checks what it prints and what it leaves on the disk.
  void compete(std::string_view image, Arguments options, const std::string& arguments = {}) {
    const std::string disk = make_disk();
    options.insert(options.end(),
                   {"--disk", disk, "--append", job("/jobs/compete") + ' ' + arguments});
    const Outcome outcome = run(linux_image(image, options));
    ASSERT_EQ(outcome.status, 0) << outcome << report();

    std::string expected = numbered_lines("line ", 1, 100);
    for (const int first : {1, 2, 3}) {
      const std::string numbers = numbered_lines("", first, 10'000);
      expected += run({.arguments = {"sha256sum"}, .input = numbers}).out;
      const std::string stored = read_from_disk(disk, std::to_string(first) + ".gz");
      EXPECT_TRUE(run({.arguments = {"gzip", "-d"}, .input = stored}).out == numbers) << first;
    }
    EXPECT_EQ(program_output(outcome.out), expected.append(kJobDone));
    EXPECT_TRUE(disk_is_clean(disk));
    std::filesystem::remove(disk);
  }
};

using BootLinux = LinuxTest;

TEST_F(BootLinux, CompetingProcessesSurviveFaults) {
  compete("cloud", with_faults({}, "1"));
  EXPECT_GE(report().count("rollbacks"), 1) << report();
}

class LongBootKernel : public BootTest,
                       public testing::WithParamInterface<std::tuple<std::string, std::string>> {};

INSTANTIATE_TEST_SUITE_P(, LongBootKernel,
                         testing::Combine(testing::Values<std::string>("generic", "cloud", "6.12"),
                                          both_modes()));

TEST_P(LongBootKernel, GivesAShellAndPowersOff) {
  const auto& [image, mode] = GetParam();
  Command command = linux_image(image, {"--mode", mode});
  command.terminal = true;
  Running running{command};
  ASSERT_TRUE(running.await(kBanner)) << running.out();
  running.send("echo $((6 * 7)) $(dmesg | grep -c -e WARNING: -e 'Call Trace') warnings\r");
  ASSERT_TRUE(running.await("42 ")) << running.out();
  ASSERT_TRUE(running.await("warnings"));
  EXPECT_THAT(running.out(), HasSubstr("42 0 warnings"));
  running.send("poweroff\r");
  EXPECT_EQ(running.wait().status, 0);
  EXPECT_TRUE(never_diverged());
  EXPECT_EQ(report().count("instructions_rewritten"), 0) << "the loader missed one";
}

class LongBootMode : public LinuxTest, public testing::WithParamInterface<std::string> {};

INSTANTIATE_TEST_SUITE_P(, LongBootMode, both_modes(), parameter_name);

TEST_P(LongBootMode, TwoProcessors) {
  compete("cloud", {"--mode", GetParam(), "--cpus", "2"});
  EXPECT_TRUE(never_diverged());
}

TEST_P(LongBootMode, RebootsAndThenObeysThePowerButton) {
  const std::string socket = scratch_ / "qmp";
  Running running{linux_image("cloud", {"--mode", GetParam(), "--cpus", "2", "--qmp", socket})};
  ASSERT_TRUE(running.await(kBanner)) << running.out();
  running.send("reboot\n");
  ASSERT_TRUE(running.await(kBanner)) << running.out();
  running.send("echo $(nproc) processors\n");
  ASSERT_TRUE(running.await("2 processors")) << running.out();
  EXPECT_EQ(run({.arguments = {twinvm_binary(), "ctl", socket, "powerdown"}}).status, 0);
  EXPECT_EQ(running.wait().status, 0);
  EXPECT_TRUE(never_diverged());
}

using LongBootLinux = LinuxTest;

TEST_F(LongBootLinux, DebianBootsFromABareFileSystem) {
  const auto disk = image_folder("debian") / "root.ext4";
  Running running{linux_image("debian", {"--memory", "512M", "--disk", disk, "--overlay"})};
  ASSERT_TRUE(running.await("login: ")) << running.out();
  running.send("root\n");
  ASSERT_TRUE(running.await("root@twinvm")) << running.out();
  running.send("echo init is $(cat /proc/1/comm); poweroff\n");
  EXPECT_TRUE(running.await("init is systemd")) << running.out();
  EXPECT_EQ(running.wait().status, 0);
  EXPECT_TRUE(never_diverged());
}

TEST_F(LongBootLinux, ThreeBootsWithoutFaultsNeverDiverge) {
  for (const char* isolation : {"pti=on", "pti=off", "pti=auto"}) {
    compete("cloud", {}, isolation);
    ASSERT_TRUE(never_diverged()) << isolation;
  }
}

TEST_F(LongBootLinux, IsolatedPageTablesSurviveFaults) {
  compete("cloud", with_faults({"--inject", "mem=jiffies,bit=40,at=20s"}, "1"), "pti=on");
  EXPECT_GE(report().count("rollbacks"), 1) << report();
}

/// One of this kernel's modules reads the TSC, so its trap goes in before confirmed readings.
TEST_F(LongBootLinux, ATrapInThePastLeavesTheClockAlone) {
  compete("6.12", {}, "pti=on");
  EXPECT_GE(report().count("instructions_rewritten"), 1) << report();
}

TEST_F(LongBootLinux, TheKernelIsSomewhereElseEachTime) {
  const auto places = [&](const std::string& arguments) {
    return run(linux_image("cloud",
                           {"--mode", "performance", "--append", arguments, "--", "grep", "-h",
                            "-e", " _stext", "-e", "Kernel code", "/proc/kallsyms", "/proc/iomem"}))
        .out;
  };
  const std::string linked = places("nokaslr");
  EXPECT_THAT(linked, testing::StartsWith("ffffffff81000000 T _stext\n  01000000-"));
  EXPECT_EQ((std::set{linked, places(""), places("")}.size()), 3);
}

TEST_F(LongBootLinux, DatabaseAndDownloadSurviveManyRollbacks) {
  const std::string disk = make_disk();
  const std::uint16_t port = free_port();
  Running running{linux_image(
      "tools",
      with_faults({"--disk", disk, "--net", "user,restrict", "--forward",
                   std::to_string(port) + ":80", "--append", job("/jobs/compete && /jobs/serve")},
                  "5"))};
  ASSERT_TRUE(running.await("serving")) << running.out() << running.err();

  const Fd connection = connect_loopback(port);
  write_all(connection.get(), bytes_of_text("GET /numbers HTTP/1.0\r\n\r\n"), "the request");
  std::string response;
  for (std::string part; !(part = receive(connection, 10min)).empty();) response += part;
  EXPECT_TRUE(response.ends_with("\r\n\r\n" + numbered_lines("", 1, 150'000))) << response.size();

  ASSERT_TRUE(running.await("1501500")) << running.out() << running.err();
  running.send("\n");
  const Outcome outcome = running.wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
  std::string expected = numbered_lines("line ", 1, 100);
  for (const int first : {1, 2, 3}) {
    expected += run({.arguments = {"sha256sum"}, .input = numbered_lines("", first, 10'000)}).out;
  }
  EXPECT_EQ(program_output(outcome.out),
            expected.append("serving\nok\n1501500\n\n").append(kJobDone));
  EXPECT_TRUE(disk_is_clean(disk));
  EXPECT_GE(report().count("rollbacks"), 50) << report();
  std::cout << report();
}

TEST_F(LongBootLinux, AModuleThatReadsTheTscLoads) {
  const Outcome outcome = run(linux_image(
      "tools", {"--append", job("modprobe -a sha3_generic jitterentropy_rng && echo survived")}));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(program_output(outcome.out), HasSubstr("survived\n"));
}

TEST_F(LongBootLinux, TimeInUserModeFollowsTheWallClock) {
  // mawk is linked dynamically, and the loader reads the TSC. So does date, through the vDSO.
  const Outcome outcome = run(linux_image(
      "tools", {"--count-exits", "--append", job("mawk -W version >/dev/null 2>&1; date +%s")}));
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_NEAR(std::stod(program_output(outcome.out)), static_cast<double>(std::time(nullptr)), 30);
  EXPECT_THAT(outcome.err, HasSubstr("#GP"));
  EXPECT_TRUE(never_diverged());
}

TEST_F(LongBootLinux, PerformanceModeGivesTheKernelTheHostsTsc) {
  if (!kvm::usable_tsc_kilohertz()) GTEST_SKIP() << "this host cannot give a guest its TSC";
  const Outcome outcome = run(linux_image(
      "cloud", {"--mode", "performance", "--count-exits", "--append", job("sleep 2; date +%s")}));
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_NEAR(std::stod(program_output(outcome.out)), static_cast<double>(std::time(nullptr)), 10);
  // Emulated, a boot takes over 12,000.
  EXPECT_THAT(outcome.err, testing::ContainsRegex("rdtsc [0-9]{1,3},"));
}

TEST_F(LongBootLinux, AReadOnlyDiskStaysAsItIs) {
  const std::string disk = make_disk();
  const std::string before = scratch_.read("disk");
  const Outcome outcome =
      run(linux_image("cloud", {"--mode", "performance", "--disk", disk + ",ro", "--append",
                                job("mount /dev/vda /mnt && ls /mnt && echo x >/dev/vda")}));
  EXPECT_THAT(outcome.out, HasSubstr("lost+found"));
  EXPECT_THAT(program_output(outcome.out), Not(HasSubstr(kJobDone)));
  EXPECT_TRUE(scratch_.read("disk") == before);
}

TEST_F(LongBootLinux, PanicIsStatus1WithAndWithoutTheDriver) {
  for (const std::string& append :
       {job("echo c >/proc/sysrq-trigger"), std::string{"rdinit=/absent"}}) {
    const Outcome outcome =
        run(linux_image("cloud", {"--mode", "performance", "--append", append}));
    EXPECT_EQ(outcome.status, 1) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr("Kernel panic"));
  }
}

}  // namespace
}  // namespace twinvm::test
