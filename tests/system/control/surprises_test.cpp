// What a run leaves behind, and what it must not keep quiet about.

#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "support/experiment.h"

namespace twinvm::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

/// Runs a script in which $0 is twinvm.
Outcome run_script(const Scratch& scratch, const std::string& script) {
  return run({.arguments = {"sh", "-c", script, twinvm_binary()}, .directory = scratch.path()});
}

TEST(Surprises, EveryFileIsForItsOwnerOnly) {
  const Scratch scratch;
  const Outcome outcome = run_script(scratch, R"(umask 0
      touch core core.txt
      "$0" exec --report report --events events --record recording --qmp qmp -- stat -c %a qmp
      "$0" replay --report replayed recording >/dev/null
      "$0" exec --mode performance --core core --checkpoint-dir saved \
        --inject error=fatal,phys=0x1000 -- sleep 60
      XDG_CACHE_HOME=$PWD/cache "$0" boot --kernel report
      test -s core && find . -mindepth 1 -perm /77 ! -name cache && echo looked
      stat -c %a cache/twinvm)");
  EXPECT_EQ(outcome.out, "600\nlooked\n700\n") << outcome;
}

TEST(Surprises, OwnFilesDestroyNeitherALogNorEachOther) {
  const Scratch scratch;
  scratch.write("log", "earlier\n");
  run_script(scratch, R"("$0" exec --report /dev/stderr -- sh -c 'echo guest >&2' 2>>log)");
  EXPECT_THAT(scratch.read("log"), testing::StartsWith("earlier\nguest\n{"));

  const Outcome outcome = run_script(scratch, R"("$0" exec --report log --record ./log -- true)");
  EXPECT_THAT(outcome.err, HasSubstr("--report and --record name the same file"));
  EXPECT_THAT(scratch.read("log"), testing::StartsWith("earlier\n"));
}

TEST(Surprises, AnImpliedOverlayNamesWhatItDiscards) {
  const Scratch scratch;
  scratch.write("changed", "old");
  scratch.write("removed", "old");
  const auto said = [&](const std::string& code, const Arguments& options) {
    const Command command{.arguments = {"lua5.4", "-e", code}, .directory = scratch.path()};
    return run(under_exec(command, options)).err;
  };
  const Arguments implying{"--mode", "performance", "--fault-rate", "0.000001", "--seed", "1"};
  const std::string temporary =
      "io.open('a', 'w'):close() os.remove('a') io.open('changed'):read() ";
  const std::string lasting =
      "io.open('changed', 'a'):write('x') io.open('new\\n', 'w') os.remove('removed') io.open('z', "
      "'w')";
  const std::string folder = fs::canonical(scratch.path());
  EXPECT_EQ(said(temporary + lasting, implying),
            "twinvm: faults in performance mode imply --overlay, so the guest's changes to files "
            "were discarded: " +
                folder + "/changed, " + folder + "/new\\n, " + folder + "/removed and 1 more\n");
  EXPECT_EQ(said(temporary, implying), "");
  EXPECT_EQ(said(lasting, {"--overlay"}), "");
}

TEST(Surprises, ASignalGetsThroughAStormOfFaults) {
  for (const int signal : {SIGINT, SIGTERM}) {
    Running guest{under_exec({{"sleep", "600"}}, {"--fault-rate", "10000", "--core", "none",
                                                  "--events", "/dev/stderr"})};
    // Events wait for room in the pipe, so recovery cannot give up before the signal is sent.
    ASSERT_TRUE(guest.await_error(R"("event":"rollback")")) << guest.err();
    guest.signal(signal);
    EXPECT_EQ(guest.wait().status, 128 + signal);
  }
}

TEST(Surprises, KeywordsAreTakenInAnyCase) {
  Experiment experiment;
  Running& guest = experiment.start(
      {{"cat"}}, {"--mode", "Reliable", "--host", "AUTO", "--interval", "Auto", "--core", "None"});
  experiment.inject("REG=RBX,Bit=3,Replica=Follower");
  EXPECT_EQ(experiment.ctl({"Mode", "PERFORMANCE"}).status, 0);
  EXPECT_EQ(guest.finish().status, 0);
  EXPECT_EQ(experiment.report().text("mode"), "performance");

  EXPECT_THAT(
      run({{twinvm_binary(), "boot", "--watchdog", "Reset", "--kernel", guest_program("bare_echo"),
            "--disk", experiment.scratch().write("disk", "short") + ",RO,Serial=a"}})
          .err,
      HasSubstr("smaller than one sector"));
}

TEST(Surprises, AProgramSetsItsTerminalAsNewCLibrariesDo) {
  const Command command{.arguments = {guest_program("terminal_modes2")}, .terminal = true};
  for (const char* mode : {"reliable", "performance"})
    EXPECT_TRUE(same_as_native(command, {"--mode", mode}));
}

}  // namespace
}  // namespace twinvm::test
