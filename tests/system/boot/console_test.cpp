#include <termios.h>

#include <csignal>
#include <thread>

#include "base/fd.h"
#include "base/units.h"
#include "support/product.h"
#include "support/seed.h"
#include "system/boot/boot.h"

namespace twinvm::test {
namespace {

class BootConsole : public BootTest {
 protected:
  /// A guest that prints "ready" and then does as `command` says for ever.
  Command waiting(const std::string& command) const {
    return bare("lifecycle",
                {"--append", command, "--initrd", scratch_.write("initrd", "ready\n")});
  }

  static Command on_terminal(Command command) {
    command.terminal = true;
    return command;
  }

  static bool is_raw(const Running& running) {
    termios settings{};
    EXPECT_EQ(::tcgetattr(running.terminal(), &settings), 0);
    return (settings.c_lflag & (ICANON | ECHO | ISIG)) == 0;
  }
};

Duration processor_time(pid_t process) {
  clockid_t clock{};
  timespec time{};
  EXPECT_EQ(::clock_getcpuclockid(process, &clock), 0);
  EXPECT_EQ(::clock_gettime(clock, &time), 0);
  return to_duration(time);
}

TEST_F(BootConsole, CarriesEveryByteBothWays) {
  constexpr char kEscape = 1, kEnd = 4;
  std::string text = random_bytes(1000, seed());
  std::erase(text, kEnd);
  Command command = bare("echo");
  for (const char byte : text) command.input.append(byte == kEscape ? 2 : 1, byte);
  command.input += kEnd;
  const Outcome outcome = run(command);
  EXPECT_TRUE(same_outcome({0, "ready\n" + text, outcome.err}, outcome));
}

TEST_F(BootConsole, CtrlAXEndsAGuestThatNeverListens) {
  Running running{on_terminal(waiting("spin"))};
  ASSERT_TRUE(running.await("ready"));
  EXPECT_TRUE(is_raw(running));
  running.send("\001x");
  EXPECT_EQ(running.wait().status, 0);
}

TEST_F(BootConsole, TerminalIsRestoredHoweverTheRunEnds) {
  for (const int signal : {SIGTERM, SIGHUP, SIGABRT}) {
    // The shell outlives TwinVM, and keeps the terminal open.
    Command command = on_terminal(waiting("idle"));
    command.arguments.insert(
        command.arguments.begin(),
        {"sh", "-c", R"(sh -c 'echo $$ >"$0"; exec "$@"' "$0" "$@"; echo status $?; read x)",
         scratch_ / "pid"});
    Running running{command};
    ASSERT_TRUE(running.await("ready"));
    EXPECT_TRUE(is_raw(running));
    ::kill(static_cast<pid_t>(parse_number(trim(scratch_.read("pid")))), signal);
    ASSERT_TRUE(running.await("status " + std::to_string(128 + signal))) << running.out();
    EXPECT_FALSE(is_raw(running)) << "after signal " << signal;
  }
}

TEST_F(BootConsole, AReaderThatLeavesEndsTheRun) {
  Running running{bare("echo")};
  ASSERT_TRUE(running.await("ready"));
  running.close_output();
  for (int i = 0; i < 3; ++i) running.send(std::string(1000, 'x'));
  EXPECT_EQ(running.wait().status, 128 + SIGPIPE);
}

TEST_F(BootConsole, AnIdleGuestLeavesTheHostIdle) {
  Running running{waiting("idle")};
  ASSERT_TRUE(running.await("ready"));
  std::this_thread::sleep_for(500ms);
  const Duration before = processor_time(running.pid());
  std::this_thread::sleep_for(1s);
  EXPECT_LT(processor_time(running.pid()) - before, 250ms);
}

}  // namespace
}  // namespace twinvm::test
