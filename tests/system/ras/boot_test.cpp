// Machine checks, the watchdog and device faults, in booted guests.

#include <gmock/gmock.h>

#include <fstream>

#include "support/events.h"
#include "support/product.h"
#include "system/boot/boot.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class BootRas : public BootTest {
 protected:
  Arguments controlled(Arguments options) const {
    options.insert(options.end(), {"--qmp", scratch_ / "qmp", "--core", scratch_ / "core"});
    return options;
  }

  void start(const Command& command, std::string_view greeting) {
    ASSERT_TRUE(guest_.emplace(command).await(greeting)) << guest_->out() << guest_->err();
  }

  void ask(std::string_view keys, std::string_view answer) {
    guest_->send(keys);
    ASSERT_TRUE(guest_->await(answer)) << guest_->out() << guest_->err() << events();
  }

  Outcome ctl(const Arguments& words) const {
    Arguments arguments{twinvm_binary(), "ctl", scratch_ / "qmp"};
    arguments.insert(arguments.end(), words.begin(), words.end());
    return run({arguments});
  }

  void inject(const std::string& spec) {
    const std::size_t before = count_events(events(), {{"event", "fault"}});
    const Outcome outcome = ctl({"inject", spec});
    ASSERT_EQ(outcome.status, 0) << outcome;
    await({{"event", "fault"}}, before + 1);
  }

  void await(const Fields& fields, std::size_t count = 1) {
    ASSERT_TRUE(await_events(scratch_ / "events", fields, count)) << events();
  }

  Outcome quit() {
    guest_->send("q");
    return guest_->wait();
  }

  std::string events() const { return scratch_.read("events"); }

  std::optional<Running> guest_;
};

TEST_F(BootRas, AKernelIsToldOfMemoryErrorsOnlyInPerformanceMode) {
  start(bare("machine_check", controlled({})), "ready\n");
  for (const std::string error : {"corrected", "optional", "required"}) {
    inject("phys=0x7ff000,error=" + error);
  }
  await({{"event", "error"}}, 3);
  ASSERT_EQ(ctl({"mode", "performance"}).status, 0);
  inject("phys=0x800000,error=corrected");
  ask("", "page");
  inject("phys=0x801000,error=optional");
  ask("", "page");
  inject("phys=0x802000,error=required");
  ask("", "took");
  EXPECT_EQ(quit().out,
            "ready\nfound a corrected page 2048\nfound a lost page 2049\ntook a lost page 2050\n");
  EXPECT_TRUE(
      has_error(events(), "recoverable", "page", "passed_on", {{"name", "leader:0x802000"}}));
}

TEST_F(BootRas, AKernelThatCannotBeToldIsStopped) {
  const Outcome outcome =
      run(bare("lifecycle", controlled({"--mode", "performance", "--append", "spin", "--inject",
                                        "phys=0x800000,error=required,at=50ms"})));
  EXPECT_EQ(outcome.status, 123);
  EXPECT_TRUE(has_error(events(), "fatal", "page", "stopped"));
}

class BootRasWatchdog : public BootRas {
 protected:
  void hang(const std::string& action, const std::string& mode = "reliable") {
    start(bare("watchdog", controlled({"--watchdog", action, "--mode", mode})), "well\n");
    EXPECT_EQ(count_events(events(), {{"event", "error"}}), 0);
    guest_->send("h");
    await({{"detector", "watchdog"}, {"part", "guest"}});
  }
};

using LongBootRasWatchdog = BootRasWatchdog;

TEST_F(LongBootRasWatchdog, Reports) {
  hang("report", "performance");
  EXPECT_TRUE(has_error(events(), "recoverable", "guest", "logged"));
  EXPECT_EQ(ctl({"quit"}).status, 0);
  EXPECT_EQ(guest_->wait().out, "booted\nwell\n");
}

TEST_F(BootRasWatchdog, Resets) {
  hang("reset");
  ask("", "booted\n");
  EXPECT_EQ(quit().status, 0);
  EXPECT_TRUE(has_error(events(), "recoverable", "guest", "reset"));
}

TEST_F(LongBootRasWatchdog, RollsBackToBeforeTheHang) {
  for (const std::string mode : {"reliable", "performance"}) {
    hang("rollback", mode);
    const Outcome outcome = quit();
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.out, Not(HasSubstr("well\nbooted")));
    EXPECT_TRUE(has_error(events(), "recoverable", "guest", "rolled_back"));
    EXPECT_TRUE(never_diverged());
  }
}

TEST_F(LongBootRasWatchdog, DumpsAndStops) {
  hang("dump");
  EXPECT_EQ(guest_->wait().status, 123);
  EXPECT_TRUE(has_error(events(), "fatal", "guest", "stopped"));
  const Outcome gdb = run({{"gdb", "-nx", "-batch", "-ex", "x/i $pc - 1",
                            guest_program("bare_watchdog"), scratch_ / "core"}});
  EXPECT_THAT(gdb.out, testing::ContainsRegex("start.*hlt")) << gdb;
}

class BootRasDisk : public BootRas {
 protected:
  Command with_disk(const std::string& options = "") const {
    return bare("disk", controlled({"--disk", disk_ + options, "--disk-timeout", "300ms"}));
  }

  void start_mirrored() {
    start(with_disk(",mirror=" + scratch_ / "mirror"), "ready\n");
    ask("w", "wrote 0\n");
  }

  char first_byte(std::string_view file) const { return scratch_.read(file)[0]; }

  std::string disk_ = scratch_.write("disk", std::string(64 * kKiB, '.'));
};

using LongBootRasDisk = BootRasDisk;

TEST_F(BootRasDisk, AHungRequestIsMadeAgainAndAFailingDiskGoesOffline) {
  start(with_disk(), "ready\n");
  inject("device=disk0,error=hang");
  ask("wr", "wrote 0\nread 0\n");
  EXPECT_TRUE(has_error(events(), "recoverable", "device", "resubmitted",
                        {{"name", "disk0/image"}, {"detector", "timeout"}}));
  inject("device=disk0,error=io,times=100");
  ask("rrrw", "read 1\nread 1\nread 1\nwrote ");
  EXPECT_EQ(count_events(events(), {{"name", "disk0/image"}, {"action", "offline"}}), 1);
  EXPECT_THAT(quit().err, HasSubstr("disk0 is offline"));
  EXPECT_EQ(first_byte("disk"), 'a');
}

TEST_F(LongBootRasDisk, AMirrorCatchesWrongReads) {
  start_mirrored();
  inject("device=disk0/image,error=corrupt");
  ask("r", "read 0\n");
  EXPECT_TRUE(has_error(events(), "corrected", "device", "repaired", {{"name", "disk0/image"}}));
  std::fstream{scratch_ / "mirror"} << "rot";
  ask("r", "read 0\n");
  EXPECT_TRUE(has_error(events(), "corrected", "device", "repaired", {{"name", "disk0/mirror"}}));
  EXPECT_EQ(quit().status, 0);
  EXPECT_TRUE(scratch_.read("disk") == scratch_.read("mirror"));

  // Nothing says which is right in a block that this run has not seen.
  std::fstream{disk_} << "rot";
  start(with_disk(",mirror=" + scratch_ / "mirror"), "ready\n");
  ask("r", "read 1\n");
}

TEST_F(LongBootRasDisk, TheLossOfOneCopyIsSurvivedAndRemembered) {
  start_mirrored();
  inject("device=disk0/image,error=io,times=100");
  ask("wr", "wrote 0\nread 0\n");
  EXPECT_EQ(quit().status, 0);
  EXPECT_EQ(count_events(events(), {{"name", "disk0/image"}, {"action", "offline"}}), 1);
  EXPECT_EQ(first_byte("mirror"), 'b');

  const Outcome again = run(with_disk(",mirror=" + scratch_ / "mirror"));
  EXPECT_EQ(again.status, 125);
  EXPECT_THAT(again.err, HasSubstr("out of date"));
}

TEST_F(BootRasDisk, StrayDmaIsBlockedAndAStormOfItStaysBounded) {
  start(with_disk(), "ready\n");
  ask("wxr", "wrote 0\nstrayed 99\nread 0\n");
  EXPECT_TRUE(has_error(events(), "recoverable", "device", "blocked",
                        {{"name", "disk0"}, {"detail", "an access at 0xdead0000"}}));

  inject("device=disk0,error=dma,every=100us,times=30000");
  const auto health = [&] { return Report{scratch_.write("health", ctl({"health"}).out)}; };
  for (const Instant deadline = Clock::now() + 1min;
       health().count("errors/recoverable") < 30'001;) {
    ASSERT_LT(Clock::now(), deadline) << health();
    ask("r", "read 0\n");
  }
  EXPECT_EQ(quit().status, 0);
  EXPECT_TRUE(never_diverged());
  EXPECT_LE(count_events(events(), {{"event", "error"}}), 10 + 5 * report().number("wall_seconds"));
}

class LongBootRas : public BootRas {
 protected:
  void start_shell(const Arguments& options) {
    start(linux_image("generic", controlled(options)), "Leave it with poweroff.");
  }

  /// Returns the kernel's log after a corrected and a recoverable error in a process's page.
  std::string strike_a_process(const std::string& mode) {
    start_shell({"--mode", mode});
    ask("echo 1 >/sys/devices/system/machinecheck/machinecheck0/check_interval; sleep 9999 &\n"
        "hoarder spin; echo status $?\n",
        "ready");
    inject("mem=0x200000000,error=corrected");
    inject("mem=0x200000000,error=required");
    await({{"event", "error"}}, 2);
    if (mode == "reliable") guest_->send("\x03");
    ask("\nsleep 3; pidof sleep >/dev/null && echo bystander $((1 + 1)); dmesg | tail -20; "
        "poweroff\n",
        "bystander 2");
    const Outcome outcome = guest_->wait();
    EXPECT_EQ(outcome.status, 0);
    return outcome.out;
  }
};

TEST_F(LongBootRas, LinuxLogsACorrectedErrorAndKillsOnlyTheOwnerOfALostPage) {
  const std::string console = strike_a_process("performance");
  EXPECT_THAT(console, HasSubstr("status 135"));
  EXPECT_THAT(console, HasSubstr("Sending SIGBUS to hoarder"));
  EXPECT_THAT(console, testing::ContainsRegex("events logged.*events logged"));
}

TEST_F(LongBootRas, InReliableModeLinuxNeverHearsOfThem) {
  const std::string console = strike_a_process("reliable");
  EXPECT_THAT(console, Not(HasSubstr("Hardware Error")));
  EXPECT_THAT(console, Not(HasSubstr("status 135")));
  EXPECT_EQ(report().count("errors/corrected"), 1);
  EXPECT_GE(report().count("errors/recoverable"), 1);
}

TEST_F(LongBootRas, LinuxDrivesTheWatchdog) {
  start_shell({"--mode", "performance", "--watchdog", "reset"});
  ask("watchdog -T 3 -t 1 /dev/watchdog; sleep 6; echo fed $((1 + 1))\n", "fed 2");
  EXPECT_EQ(count_events(events(), {{"event", "error"}}), 0);
  ask("killall -KILL watchdog\n", "Leave it with poweroff.");
  EXPECT_TRUE(has_error(events(), "recoverable", "guest", "reset"));
}

}  // namespace
}  // namespace twinvm::test
