// Shells: scripts, a terminal, and how a run with several processes ends.

#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/error.h"
#include "support/eventually.h"
#include "system/tree/settings.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

using Shells = InEachSetting;
IN_EACH_SETTING(Shells);

TEST_P(Shells, RunScripts) {
  expect_native(bash(R"sh(
    trap 'echo leaving' EXIT; trap 'echo signalled' USR1
    seq 200000 | sort -r | tee >(wc -l >count) | md5sum
    echo "$(echo nested $(basename /a/b))"; diff <(seq 3) <(seq 4)
    yes | head -1; echo "${PIPESTATUS[@]}"
    (kill -USR1 $$); (exit 3) & wait $!; echo $?
    sleep 100 & ps -o comm= --ppid $$ >/dev/null; kill $!; wait $! 2>/dev/null; echo $?
    mkfifo fifo; seq 50000 >fifo & (read -r first; touch "$first"; wc -l) <fifo
    seq 12 | xargs -P4 -n3 sh -c 'echo $(($1 + $2 + $3))' - | sort -n
    coproc cat; echo around >&"${COPROC[1]}"; read -r line <&"${COPROC[0]}"; echo "$line"; kill $!
    timeout 0.05 sleep 9; echo $?; wait; cat count)sh"),
                "sort");
}

TEST_P(Shells, ControlJobsOnTheirTerminal) {
  Running& shell = run_.start({.arguments = {"bash", "--norc", "-i"},
                               .environment = {{"PS1", "ready> "}},
                               .terminal = true},
                              options("bash"));
  const auto say = [&](std::string_view keys, std::string_view answer) {
    shell.send(keys);
    EXPECT_TRUE(shell.await(answer)) << "no " << answer << " in " << shell.out();
  };
  say("", "ready> ");
  say("sh -c 'echo $((6*7)) >&2; exec head -1' | tr a-z A-Z\n", "42");
  say("\x1a", "Stopped");
  say("bg; sleep 0.2; jobs\n", "Stopped");  // It has tried to read.
  say("fg; echo status $?\nloud\n", "LOUD");
  say("", "status 0");
  say("sh -c 'echo $((7*7)); while :; do :; done'\n", "49");
  say("\x03", "ready> ");
  say("echo status $?\n", "status 130");
  shell.send("exit 5\n");
  EXPECT_EQ(shell.wait().status, 5);
  check_report("bash");
}

/// A native shell runs TwinVM as one of its jobs.
TEST(ShellsAround, StopAndContinueTheWholeGuest) {
  Running shell{{.arguments = {"bash", "--norc", "-i"}, .terminal = true}};
  shell.send(
      twinvm_binary() +
      R"( exec -- sh -c 'perl -e "\$| = 1; \$SIG{TSTP} = sub { print q(hand), q(led) }; print 6 * 7; 1 until \$_ = <STDIN>; print uc"; exit 4')"
      "\n");
  ASSERT_TRUE(shell.await("42")) << shell.out();
  shell.send("\x1a");
  ASSERT_TRUE(shell.await("handled")) << shell.out();
  ASSERT_TRUE(shell.await("Stopped")) << shell.out();
  shell.send("fg; exit\nloud\n");
  EXPECT_TRUE(shell.await("LOUD")) << shell.out();
  EXPECT_EQ(shell.wait().status, 4);
}

TEST(TreesEnd, WithTheirLastProcessAndTheFirstOnesStatus) {
  EXPECT_EQ(
      run(under_exec(bash("(setsid sh -c 'sleep 0.2; echo late; exit 1' &); echo early; exit 3"))),
      (Outcome{3, "early\nlate\n", ""}));
}

TEST(TreesEnd, WhollyOnASignalThatEndsTheFirst) {
  for (const int signal : {SIGTERM, SIGINT}) {
    Running guest{
        under_exec({{"sh", "-c", "sleep 1000 | cat & sleep 0.5; echo ready; exec sleep 1000"}})};
    ASSERT_TRUE(guest.await("ready"));
    guest.signal(signal);
    EXPECT_EQ(guest.wait().status, status::kSignalBase + signal);
  }
}

TEST(TreesEnd, OnASignalToADaemonsId) {
  Running guest{under_exec(
      bash("sh -c 'trap \"echo told; exit\" TERM; sleep 1000 & sleep 0.3; echo id $$.; wait' &"))};
  ASSERT_TRUE(guest.await("."));
  ASSERT_EQ(::kill(std::stoi(guest.out().substr(3)), SIGTERM), 0);
  EXPECT_TRUE(guest.await("told"));
  EXPECT_EQ(guest.wait().status, 0);
}

TEST(TreesEnd, AtASetUserIdProgram) {
  const std::string program = ::geteuid() == 0 ? "./other" : "/usr/bin/passwd";
  const Scratch scratch;
  Command command =
      bash("cp /bin/true other; chown nobody other; chmod u+s other; " + program + "; echo on");
  command.directory = scratch.path();
  const Outcome outcome = run(under_exec(command));
  EXPECT_EQ(outcome.status, status::kCannotRun);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr("cannot run " + program + ": it is a set-user-id program"));
}

TEST(ForkBombs, MeetTheLimit) {
  Running guest{
      under_exec({{guest_program("family_calls"), "until_refused"}}, {"--memory", "320M"})};
  ASSERT_TRUE(guest.await("\n"));
  EXPECT_EQ(guest.out(), "20 EAGAIN\n");
  guest.signal(SIGTERM);
  EXPECT_EQ(guest.wait().status, status::kSignalBase + SIGTERM);
}

TEST(ForkBombs, EndOnControlC) {
  Command command = bash("f() { f | f & }; f & exec sleep 1000");
  command.terminal = true;
  command.timeout = 60s;
  Running guest{under_exec(command, {"--memory", "1G"})};
  ASSERT_TRUE(guest.await("Resource temporarily unavailable"));
  // A subshell that is about to ignore the signal survives one, and starts the bomb again.
  for (int press = 0; press < 5; ++press) {
    guest.send("\x03");
    std::this_thread::sleep_for(600ms);
  }
  EXPECT_GE(guest.wait().status, status::kSignalBase);
}

TEST(ProgramsOfATree, AreRunAsTheyAreNowEvenIfTheyWereJustReplaced) {
  const Scratch scratch;
  Command command = bash(
      "for i in 1 2 3 4; do for p in true false; do cat /bin/$p >it; chmod +x it; ./it; echo $?; "
      "done; done");
  command.directory = scratch.path();
  EXPECT_TRUE(same_as_native(command));
}

TEST(ZerosAndRandomBytes, ComeWholeWhileTheMonitorIsSignalled) {
  EXPECT_TRUE(same_as_native(
      bash("for i in 1 2 3; do dd if=/dev/zero bs=1M count=150 status=none | wc -c & done; wait"),
      {"--mode", "performance", "--cpus", "1"}));
}

}  // namespace
}  // namespace twinvm::test
