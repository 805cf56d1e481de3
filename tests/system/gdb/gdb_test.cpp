#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <regex>

#include "support/loopback.h"
#include "system/replay/recorded.h"
#include "tools/control/socket.h"
#include "tools/gdb/packet.h"

namespace twinvm::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class Debugging : public RecordedTest {
 protected:
  static Command debuggee(const std::string& scenario = "") {
    return {.arguments = {guest_program("debuggee"), scenario}};
  }

  /// Starts a twinvm command with --gdb, and returns once it waits.
  void serve(Command command) {
    command.arguments.insert(command.arguments.begin() + 2, {"--gdb", address_});
    guest_.emplace(command);
    ASSERT_TRUE(guest_->await_error("waiting for gdb")) << guest_->err();
  }

  Command gdb_command(const Arguments& script, const std::string& symbols = {}) const {
    Arguments arguments{"gdb",
                        "-nx",
                        "-batch",
                        "-iex",
                        "set debuginfod enabled off",
                        "-iex",
                        "set remotetimeout 60",
                        "-iex",
                        "set debug-file-directory"};
    if (!symbols.empty()) arguments.push_back(symbols);
    arguments.insert(arguments.end(), {"-ex", "target remote " + address_});
    for (const std::string& line : script) arguments.insert(arguments.end(), {"-ex", line});
    return {.arguments = arguments};
  }

  /// Runs real gdb on a command, and gives the values that it printed.
  Arguments debug(const Command& command, const Arguments& script,
                  const std::string& symbols = {}) {
    serve(command);
    return conclude(run(gdb_command(script, symbols)));
  }

  Arguments conclude(const Outcome& gdb) {
    transcript_ = gdb.out + gdb.err;
    outcome_ = guest_->finish();
    static const std::regex value{R"((?:^|\n)\$\d+ = (.*))"};
    return {std::sregex_token_iterator{gdb.out.begin(), gdb.out.end(), value, 1}, {}};
  }

  void TearDown() override {
    if (HasFailure()) std::cout << transcript_ << outcome_.err;
  }

  std::string address_ = scratch_ / "gdb";
  std::optional<Running> guest_;
  std::string transcript_;
  Outcome outcome_;
};

TEST_F(Debugging, ALiveProgramStopsStepsAndIsChanged) {
  address_ = "127.0.0.1:" + std::to_string(free_port());
  EXPECT_THAT(
      debug(under_exec(debuggee()),
            {"break report", "continue", "continue", "print round", "next", "next", "print total",
             "print twice(21)", "set var total = 100", "set var $xmm7.v2_int64[1] = 5", "stepi",
             "print $xmm7.v2_int64[1]", "delete", "break fflush", "continue",
             "print $_caller_is(\"report\")", "delete", "continue", "print $_exitcode"}),
      ElementsAre("2", "6", "42", "5", "1", "7"));
  EXPECT_EQ(outcome_.status, 7);
  EXPECT_THAT(outcome_.out, HasSubstr("round 5 total 124\n"));
}

TEST_F(Debugging, AProgramInATreeIsFoundByItsNameLiveAndInAReplay) {
  const Command tree{
      {"sh", "-c", "echo before | cat; " + guest_program("debuggee") + " '' | cat; echo after"}};
  const Arguments script{"break report", "continue", "continue",        "print round",
                         "delete",       "continue", "print $_exitcode"};
  const Outcome native = run(tree);
  EXPECT_THAT(debug(under_exec(tree, {"--gdb-process", "debuggee"}), script),
              ElementsAre("2", "7"));
  EXPECT_EQ(outcome_.out, native.out);

  ASSERT_EQ(run(under_exec(tree, {"--record", scratch_ / "tree"})).status, 0);
  EXPECT_THAT(debug({{twinvm_binary(), "replay", "--gdb-process", "debuggee", scratch_ / "tree"}},
                    {"break report", "continue", "continue", "reverse-continue", "print round",
                     "delete", "continue", "print $_exitcode"}),
              ElementsAre("1", "7"));
  EXPECT_EQ(outcome_.out, native.out);
}

TEST_F(Debugging, BreakpointsInSharedCodeLeaveOtherProcessesAlone) {
  const Command tree{{"bash", "-c", "/bin/echo child | cat; echo own; :"}};
  EXPECT_THAT(debug(under_exec(tree), {"set breakpoint pending on", "break write", "continue",
                                       "print $rdx", "continue", "print $_exitcode"}),
              ElementsAre("4", "0"));
  EXPECT_EQ(outcome_.out, "child\nown\n");
}

TEST_F(Debugging, Avx512RegistersAreShownAndChanged) {
  if (!__builtin_cpu_supports("avx512bw")) GTEST_SKIP() << "this processor has no AVX-512";
  EXPECT_THAT(debug(under_exec({{guest_program("processor"), "wide_held"}}),
                    {"break hold_wide", "continue", "print/x $zmm15.v8_int64[7]",
                     "print/x $zmm31.v8_int64[2]", "print/x $k7", "set var $zmm15.v8_int64[7] = 1",
                     "set var $zmm31.v8_int64[7] = 2", "set var $k7 = 3", "continue"}),
              ElementsAre("0x1234", "0x1234", "0x1234"));
  EXPECT_EQ(outcome_.out, "1 1234 2 3\ndone\n");
}

TEST_F(Debugging, AfterADetachTheGuestIsInItsMode) {
  const Command command = under_exec(debuggee("threads"), {"--report", scratch_ / "recorded"});
  EXPECT_THAT(debug(command, {"break finished", "continue", "print $_thread > 1", "detach"}),
              ElementsAre("1"));
  EXPECT_EQ(outcome_.status, 7);
  EXPECT_GT(recorded().count("checkpoints"), 0);
  EXPECT_EQ(recorded().count("divergences"), 0);
}

TEST_F(Debugging, ControlCStopsALoop) {
  serve(under_exec(debuggee("spin")));
  Running gdb{gdb_command({"continue", "print spinning", "set var spinning = 0", "continue"})};
  ASSERT_TRUE(guest_->await("round 0"));
  gdb.signal(SIGINT);
  EXPECT_THAT(conclude(gdb.finish()), ElementsAre("1"));
  EXPECT_EQ(outcome_.status, 7);
}

TEST_F(Debugging, KillAndSignalsEndAStoppedGuest) {
  debug(under_exec(debuggee()), {"kill"});
  EXPECT_EQ(outcome_.status, 128 + SIGKILL);
  EXPECT_EQ(outcome_.out, "");

  debug(under_exec(debuggee()), {"signal SIGUSR1", "continue"});
  EXPECT_EQ(outcome_.status, 128 + SIGUSR1);

  serve(under_exec(debuggee()));
  EXPECT_EQ(std::filesystem::status(address_).permissions(),
            std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  guest_->signal(SIGINT);
  EXPECT_EQ(guest_->finish().status, 128 + SIGINT);
  EXPECT_FALSE(std::filesystem::exists(address_));
}

TEST_F(Debugging, MalformedPacketsAreRefusedAndHarmNothing) {
  serve(under_exec(debuggee()));
  Fd socket = control::connect_to(address_);
  for (const char* packet :
       {"m", "mzz,1", "m0,ffffffffffffffff", "Mffffffffffffffff,2:0000", "M0,5:00",
        "X0,1:", "pffff", "P0=1", "P12=ffffffff", "G00", "Hg", "Hg7fffffff", "Z0", "Z0,", "vCont;",
        "vCont;s:1", "Cxx", "qXfer:features:read:"}) {
    write_all(socket.get(), bytes_of_text(gdb::frame(packet)), "socket");
    std::string reply;
    for (std::string more = "?"; reply.size() < 8 && !more.empty();)
      reply += more = receive(socket);
    EXPECT_EQ(reply, '+' + gdb::frame("E01")) << packet;
  }
  socket = {};
  EXPECT_EQ(guest_->finish().out, run(debuggee()).out);
}

TEST_F(Debugging, AReplayGoesBackToThePreviousHit) {
  const Outcome original = run(recording_of(debuggee(), {"--interval", "5ms"}));
  EXPECT_THAT(
      debug(replaying(),
            {"break report", "continue", "continue", "continue", "print total", "reverse-continue",
             "print round", "print total", "set var total = 1", "print total",
             "set var $first = $pc", "stepi 3", "reverse-stepi 3", "print $pc == $first",
             "reverse-continue", "print round", "reverse-continue", "delete", "continue"}),
      ElementsAre("6", "2", "2", "2", "1", "1"));
  EXPECT_THAT(transcript_, HasSubstr("Cannot access memory"));
  EXPECT_THAT(transcript_, HasSubstr("No more reverse-execution history"));
  EXPECT_EQ(outcome_.out, original.out);
  EXPECT_EQ(outcome_.status, 7);
}

TEST_F(Debugging, AWatchNeedsNoSettingLiveOrInAReplay) {
  EXPECT_THAT(debug(under_exec(debuggee()),
                    {"break main", "continue", "watch total", "continue", "continue", "print total",
                     "print round", "delete", "continue"}),
              ElementsAre("6", "2"));
  EXPECT_EQ(outcome_.out, run(debuggee()).out);

  ASSERT_EQ(run(under_exec(debuggee(), {"--record", scratch_ / "run", "--interval", "5ms"})).status,
            7);
  EXPECT_THAT(
      debug({{twinvm_binary(), "replay", scratch_ / "run"}},
            {"break main", "continue", "delete", "watch total", "continue", "continue", "continue",
             "print total", "reverse-continue", "print total", "reverse-continue", "print total",
             "print round", "continue", "print total", "delete", "continue", "print $_exitcode"}),
      ElementsAre("12", "6", "2", "2", "6", "7"));
}

TEST_F(Debugging, AnExperimentGoesFromItsFaultToItsFirstWrongOutputAndBack) {
  const std::string database = scratch_ / "db";
  ASSERT_EQ(run({{twinvm_binary(), "campaign", "run", "--db", database, "--mode", "performance",
                  "--experiments", "1", "--ranking", "0", "--function", "compute", "--target",
                  "symbol:accumulator", "--", guest_program("known_answers"), "100"}})
                .status,
            0);
  guest_.emplace(
      Command{{twinvm_binary(), "campaign", "rerun", "--db", database, "0", "--gdb", address_}});
  ASSERT_TRUE(guest_->await_error("waiting for gdb")) << guest_->err();
  const Arguments values = conclude(
      run(gdb_command({"print $_caller_is(\"compute\", 0)", "continue", "print *(char(*)[11])$rsi",
                       "print/x accumulator", "watch accumulator", "reverse-continue",
                       "print $_caller_is(\"compute\", 0)", "delete", "break _exit", "continue",
                       "continue", "reverse-continue", "print *(char(*)[11])$rsi"})));
  EXPECT_THAT(values, ElementsAre("1", "\"accumulator\"", testing::_, "1", "\"accumulator\""));
  EXPECT_THAT(transcript_, HasSubstr("writes the first wrong output"));
  ASSERT_EQ(values.size(), 5);
  EXPECT_THAT(outcome_.out, testing::ContainsRegex("faulty +accumulator 0*" + values[2].substr(2)));
}

TEST_F(Debugging, AReplayGoesBackFromACrash) {
  run(recording_of(debuggee("crash")));
  EXPECT_THAT(debug(replaying(), {"continue", "print total", "break twice", "reverse-continue",
                                  "print value", "delete", "reverse-stepi",
                                  "print *(unsigned char*)$pc == 0xe8", "continue", "continue"}),
              ElementsAre("30", "5", "1"));
  EXPECT_THAT(transcript_, HasSubstr("Program received signal SIGSEGV"));
  EXPECT_THAT(transcript_, HasSubstr("Program terminated with signal SIGSEGV"));
  EXPECT_EQ(outcome_.status, 128 + SIGSEGV);
}

TEST_F(Debugging, AReplayGoesBackAcrossThreads) {
  const Outcome original = run(recording_of(debuggee("threads"), {"--interval", "5ms"}));
  const Arguments values = debug(
      replaying(), {"break finished", "continue", "print index", "print noise", "continue",
                    "print index", "reverse-continue", "print index", "print noise", "detach"});
  ASSERT_EQ(values.size(), 5);
  EXPECT_NE(values[2], values[0]);
  EXPECT_EQ(values[3], values[0]);
  EXPECT_EQ(values[4], values[1]);
  EXPECT_EQ(outcome_.out, original.out);
}

TEST_F(Debugging, ABreakpointSharesItsInstructionWithARendezvous) {
  run(recording_of(debuggee("fill"), {"--interval", "1ms"}));
  ASSERT_GT(recorded().count("rendezvous_in_strings"), 0);
  EXPECT_THAT(debug(replaying(), {"break *filling", "ignore 1 98", "continue", "print $rax",
                                  "reverse-continue", "print $rax", "delete", "continue"}),
              ElementsAre("98", "97"));
  EXPECT_EQ(outcome_.status, 7);
}

// Where a kernel needs the nested host, twinvm goes there by itself and gdb stays outside.
using LongNestedDebugging = Debugging;

TEST_F(LongNestedDebugging, ALiveKernelStopsInItsInterruptHandler) {
  EXPECT_THAT(debug(booting("timer"),
                    {"break *on_tick", "continue", "continue", "print (int)ticks", "print $cr0 & 1",
                     "set var $first = $pc", "stepi", "print $pc > $first", "detach"},
                    guest_program("bare_timer")),
              ElementsAre("1", "1", "1"));
  EXPECT_THAT(outcome_.out, StartsWith("ticks 10\n"));
}

TEST_F(LongNestedDebugging, AReplayedKernelGoesBackToThePreviousInterrupt) {
  const Outcome original = run(booting("timer", {"--record", recording()}));
  EXPECT_THAT(debug(replaying(),
                    {"break *on_tick", "ignore 1 4", "continue", "print (int)ticks", "stepi 20",
                     "reverse-continue", "print (int)ticks", "reverse-continue", "print (int)ticks",
                     "delete", "continue"},
                    guest_program("bare_timer")),
              ElementsAre("4", "4", "3"));
  EXPECT_EQ(outcome_.out, original.out);
  EXPECT_EQ(outcome_.status, 0);
}

TEST_F(LongNestedDebugging, GdbReachesAGuestInTheNestedHost) {
  const Command echo{.arguments = {"echo", "hello"}};
  EXPECT_THAT(
      debug(under_exec(echo, {"--host", "nested", "--mode", "performance"}),
            {"set breakpoint pending on", "break write", "continue", "print $rdx", "continue"}),
      ElementsAre("6"));
  EXPECT_EQ(outcome_.out, "hello\n");
}

}  // namespace
}  // namespace twinvm::test
