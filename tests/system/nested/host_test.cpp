#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>

#include <csignal>

#include "base/error.h"
#include "support/loopback.h"
#include "support/product.h"
#include "support/report.h"
#include "support/scratch.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

Command in_nested_host(Command command) {
  command.arguments.insert(command.arguments.begin(), {twinvm_binary(), "nested", "--"});
  return command;
}

/// A script that runs out here, with `nested` as a command and the scratch folder as its own.
Command script(const std::string& text, const Scratch& scratch) {
  return {
      .arguments = {"bash", "-c", R"(nested() { "$0" nested -- "$@"; }; )" + text, twinvm_binary()},
      .directory = scratch.path()};
}

/// Lets a child inherit a descriptor, and gives the argument that names it.
std::string bequeath(const Fd& fd) {
  checked(::fcntl(fd.get(), F_SETFD, 0), "fcntl");
  return fmt::format("/dev/fd/{}", fd.get());
}

class NestedHost : public testing::Test {
 protected:
  // The first start assembles the host, and says so on stderr.
  static void SetUpTestSuite() { run(in_nested_host({.arguments = {"true"}, .timeout = 10min})); }

  Scratch scratch_;
};

using LongNestedHost = NestedHost;

TEST_F(NestedHost, KeepsStreamsBinaryCleanAndApart) {
  const std::string input = random_bytes(2 * kMiB, seed());
  const Outcome outcome =
      run(in_nested_host({.arguments = {"sh", "-c", "tee /dev/stderr; exit 7"}, .input = input}));
  EXPECT_TRUE(same_outcome({7, input, input}, outcome));
}

TEST_F(LongNestedHost, PassesOnWhatAProcessInherits) {
  const std::string show =
      R"(sh -c 'pwd; id; umask; ulimit -n; uname -n; env | grep -v ^_= | sort; grep SigIgn /proc/self/status; printf "[%s]" "$@"' - '' 'a b' '$x')";
  const Outcome outcome = run(script(fmt::format("umask 027; ulimit -Sn 321; trap '' HUP; export "
                                                 "ODD=$'x\\ny'; {0} >here; nested {0} >there",
                                                 show),
                                     scratch_));
  EXPECT_EQ(outcome, Outcome{});
  EXPECT_EQ(scratch_.read("there"), scratch_.read("here"));
}

TEST_F(LongNestedHost, ChangesFilesAsOnTheHost) {
  const std::string changes =
      "umask 0; mkdir -p d/e; echo one >d/f; echo two >>d/f; ln d/f g; ln -s d/f s; mv g d/e/h;"
      "chmod 604 d/f; truncate -s 6 s; touch -d @86400 d/f; mkfifo p; rmdir d 2>&1;"
      "exec 3>gone 4<gone; rm gone; echo kept >&3; cat <&4; stat -c '%n %a %h %Y %s' d/f;"
      "find . -printf '%p %y %m\\n' | sort; cat s";
  const Scratch native;
  const Command command{.arguments = {"sh", "-c", changes}, .directory = scratch_.path()};
  EXPECT_EQ(run(in_nested_host(command)),
            run({.arguments = command.arguments, .directory = native.path()}));
  EXPECT_EQ(scratch_.read("d/e/h"), "one\ntw");
}

TEST_F(LongNestedHost, SeesTheHostsChangesAtOnceAndSharesDevShm) {
  const std::string shared = "/dev/shm/" + scratch_.path().filename().native();
  scratch_.write("f", "old\n");
  Running guest{
      in_nested_host({.arguments = {"sh", "-c", "cat f new; read x; cat f new; echo in >" + shared},
                      .directory = scratch_.path()})};
  ASSERT_TRUE(guest.await_error("new"));
  scratch_.write("f", "now\n");
  scratch_.write("new", "here\n");
  EXPECT_EQ(guest.finish().out, "old\nnow\nhere\n");
  EXPECT_EQ(text_of(read_file(shared)), "in\n");
  std::filesystem::remove(shared);
}

TEST_F(NestedHost, LocksHoldAgainstTheHost) {
  const std::string path = scratch_.write("locked", "");
  const Fd file = open_file(path, O_RDWR);
  struct flock whole {
    .l_type = F_WRLCK
  };
  ASSERT_EQ(::fcntl(file.get(), F_OFD_SETLK, &whole), 0);
  ASSERT_EQ(::flock(file.get(), LOCK_EX), 0);

  Running guest{in_nested_host({.arguments = {guest_program("take_locks"), path}})};
  ASSERT_TRUE(guest.await("both refused\n")) << guest.finish();
  struct flock unlock {
    .l_type = F_UNLCK
  };
  ::fcntl(file.get(), F_OFD_SETLK, &unlock);
  ::flock(file.get(), LOCK_UN);

  ASSERT_TRUE(guest.await("both held\n")) << guest.finish();
  EXPECT_EQ(::fcntl(file.get(), F_OFD_SETLK, &whole), -1);
  EXPECT_EQ(::flock(file.get(), LOCK_SH | LOCK_NB), -1);
  guest.send("\n");
  ASSERT_TRUE(guest.await("closed\n"));
  EXPECT_EQ(::fcntl(file.get(), F_OFD_SETLK, &whole), 0);
  EXPECT_EQ(guest.finish().status, 0);
}

TEST_F(NestedHost, HonoursRedirections) {
  scratch_.write("lines", "first\nsecond\n");
  EXPECT_EQ(
      run(script(
          R"({ nested sh -c 'read a; echo $a; cat $0 >&2; echo last' <(echo piped) 2>&1; cat; } <lines)",
          scratch_)),
      (Outcome{0, "first\npiped\nlast\nsecond\n", ""}));
}

TEST_F(NestedHost, EndsOnAClosedPipeWithStdinUnread) {
  Running guest{in_nested_host({.arguments = {"yes"}, .input = std::string(4 * kMiB, 'x')})};
  ASSERT_TRUE(guest.await("y\n"));
  guest.close_output();
  EXPECT_EQ(guest.wait().status, 128 + SIGPIPE);
}

TEST_F(NestedHost, ReportsOutputThatCouldNotBeWritten) {
  EXPECT_EQ(run(script("ulimit -f 1; trap '' XFSZ; nested head -c 5000 /dev/zero >out", scratch_)),
            (Outcome{125, "", "twinvm: cannot write to descriptor 1: File too large\n"}));
}

TEST_F(NestedHost, NamesACommandThatIsMissing) {
  EXPECT_EQ(run(in_nested_host({.arguments = {"no-such-command"}})),
            (Outcome{127, "", "twinvm: no-such-command: No such file or directory\n"}));
}

TEST_F(NestedHost, ForwardsSignals) {
  Running guest{in_nested_host(
      {.arguments = {"sh", "-c",
                     "trap 'echo caught' USR1; echo up; while :; do sleep 0.05; done"}})};
  ASSERT_TRUE(guest.await("up"));
  guest.signal(SIGUSR1);
  ASSERT_TRUE(guest.await("caught"));
  guest.signal(SIGTERM);
  EXPECT_EQ(guest.wait().status, 128 + SIGTERM);
}

TEST_F(NestedHost, QemuDiesWithItsParent) {
  // QEMU inherits this pipe, which therefore ends only when QEMU does.
  Pipe witness;
  bequeath(witness.writer);
  Running guest{in_nested_host({.arguments = {"sh", "-c", "echo up; sleep 600"}})};
  witness.writer = {};
  ASSERT_TRUE(guest.await("up"));
  guest.signal(SIGKILL);
  receive(witness.reader);
  ::fcntl(witness.reader.get(), F_SETFL, O_NONBLOCK);
  char byte = 0;
  EXPECT_EQ(::read(witness.reader.get(), &byte, 1), 0);
}

TEST_F(LongNestedHost, GivesATerminalItsTwin) {
  Running guest{in_nested_host(
      {.arguments = {"sh", "-c",
                     "trap 'stty size' WINCH; test -t 0 -a -t 1 && echo tty; read x; echo got $x;"
                     "stty raw -echo; echo raw; head -c 2 | od -An -tx1; stty sane; echo sane;"
                     "while :; do sleep 0.05; done"},
       .terminal = true})};
  ASSERT_TRUE(guest.await("tty\r\n"));
  guest.send("ax\177b\r");
  ASSERT_TRUE(guest.await("got ab\r\nraw\n")) << guest.out();
  guest.send("\3\r");
  ASSERT_TRUE(guest.await("03 0d\nsane\r\n")) << guest.out();
  const winsize window{.ws_row = 33, .ws_col = 77};
  ::ioctl(guest.terminal(), TIOCSWINSZ, &window);
  ASSERT_TRUE(guest.await("33 77")) << guest.out();

  const Fd terminal = duplicate(guest.terminal());
  guest.send("\3");
  EXPECT_EQ(guest.wait().status, 128 + SIGINT);
  termios after{};
  ASSERT_EQ(::tcgetattr(terminal.get(), &after), 0);
  EXPECT_EQ(after.c_lflag & (ICANON | ECHO), ICANON | ECHO);
}

TEST_F(NestedHost, BridgesListenersAndDatagrams) {
  const Fd listener = bind_loopback(SOCK_STREAM);
  const auto frames = socket_pair(SOCK_SEQPACKET);
  Running guest{in_nested_host(
      {.arguments = {guest_program("echo_sockets"), bequeath(listener), bequeath(frames.second)}})};

  for (const std::string word : {"first", "second"}) {
    const Fd client = connect_loopback(port_of(listener));
    write_all(client.get(), bytes_of_text(word), "the client");
    EXPECT_EQ(receive(client), word);
  }
  const std::string large = random_bytes(60'000, seed());
  write_all(frames.first.get(), bytes_of_text(large), "frames");
  write_all(frames.first.get(), bytes_of_text("small"), "frames");
  EXPECT_TRUE(receive(frames.first) == large);
  EXPECT_EQ(receive(frames.first), "small");
  EXPECT_EQ(guest.finish(), Outcome{});
}

TEST_F(NestedHost, RunsExecAndSaysSoInTheReport) {
  const Command command{.arguments = {"sha256sum"}, .input = random_bytes(kMiB, seed())};
  EXPECT_TRUE(same_as_native(
      command, {"--host", "nested", "--mode", "performance", "--report", scratch_ / "report"}));
  EXPECT_EQ(Report{scratch_ / "report"}.text("host"), "nested");
}

TEST_F(NestedHost, ThatCannotStartStillLeavesAReport) {
  const Outcome outcome = run(under_exec(
      {.arguments = {"true"}, .environment = {{"XDG_CACHE_HOME", scratch_.write("file", "")}}},
      {"--host", "nested", "--report", scratch_ / "report"}));
  EXPECT_EQ(outcome.status, 125);
  EXPECT_NE(outcome.err.find("set XDG_CACHE_HOME"), std::string::npos) << outcome;
  EXPECT_EQ(Report{scratch_ / "report"}.count("exit_status"), 125);
}

TEST_F(LongNestedHost, DoctorFindsThatItRunsKernels) {
  const Outcome outcome = run({.arguments = {twinvm_binary(), "doctor"}});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_NE(outcome.out.find("Nested host  yes\n"), std::string::npos) << outcome;
}

}  // namespace
}  // namespace twinvm::test
