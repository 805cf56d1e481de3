#pragma once

#include <gmock/gmock.h>

#include <csignal>

#include "system/durable/job.h"

namespace twinvm::test {

/// Saves and resumes small Perl programs. In them, `stop` says "ready" and waits for a line.
class ScriptTest : public JobTest {
 protected:
  Command script(const std::string& text, const std::string& redirections = "",
                 const Arguments& options = {}) const {
    Arguments words{"exec", "--checkpoint-dir", saves(), "--save-every", "1h"};
    words.insert(words.end(), options.begin(), options.end());
    words.insert(words.end(), {"--", "perl", "-e",
                               "$| = 1; sub stop { syswrite STDERR, qq(ready\\n); "
                               "sysread STDIN, my $line, 1 }" +
                                   text});
    return twinvm(words, redirections);
  }

  static void suspend(Running& running) {
    ASSERT_TRUE(running.await_error("ready\n")) << running.err();
    running.signal(SIGTERM);
    ASSERT_EQ(running.wait().status, 128 + SIGTERM) << running.err();
  }

  static void suspend(const Command& command) {
    Running running{command};
    suspend(running);
  }

  /// Saves the guest at its next stop, and lets it run to the one after.
  void save_and_run_on(Running& running) const {
    ASSERT_TRUE(running.await_error("ready\n")) << running.err();
    ASSERT_EQ(ctl({"checkpoint"}).status, 0);
    run_on(running);
  }

  static void run_on(Running& running) {
    running.send("\n");
    ASSERT_TRUE(running.await_error("ready\n")) << running.err();
  }

  Outcome go_on(const Arguments& options = {}, const std::string& redirections = "",
                const std::string& input = "\n\n\n") const {
    Command command = resume(options, redirections);
    command.input = input;
    return run(command);
  }

  static void expect_refusal(const Outcome& outcome, const std::string& reason) {
    EXPECT_EQ(outcome.status, 125) << outcome;
    EXPECT_THAT(outcome.err, testing::HasSubstr(reason));
  }

  void shell(const std::string& text) const {
    ASSERT_EQ(run({.arguments = {"sh", "-ec", text}, .directory = work_.path()}), Outcome{});
  }
};

}  // namespace twinvm::test
