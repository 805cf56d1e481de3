#include "support/command.h"

#include <gtest/gtest-spi.h>

#include <csignal>

#include "support/product.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

TEST(Command, KeepsStreamsAndStatusApart) {
  EXPECT_EQ(run({.arguments = {"sh", "-c", "pwd; printenv WORD >&2; exit 3"},
                 .directory = "/usr",
                 .environment = {{"WORD", "two  words"}}}),
            (Outcome{3, "/usr\n", "two  words\n"}));
}

TEST(Command, DeliversAllInputFastOrSlowly) {
  const std::string input = random_bytes(3 * kMiB, seed());
  EXPECT_TRUE(same_outcome({0, input, ""}, run({.arguments = {"cat"}, .input = input})));
  EXPECT_EQ(run({.arguments = {"cat"}, .input = "slow", .input_pause = 1ms, .input_chunk = 1}).out,
            "slow");
  EXPECT_EQ(run({.arguments = {"true"}, .input = input}).status, 0);
}

TEST(Command, TalksToARunningProgram) {
  Running cat{{.arguments = {"cat"}}};
  cat.send("ping");
  ASSERT_TRUE(cat.await("ping"));
  cat.signal(SIGTERM);
  EXPECT_EQ(cat.wait().status, 128 + SIGTERM);
}

TEST(Command, OffersATerminal) {
  EXPECT_EQ(run({.arguments = {"sh", "-c", "test -t 0 && echo yes"}, .terminal = true}).out,
            "yes\r\n");
}

TEST(Command, KillsWhatRunsOutOfTime) {
  const Command slow{.arguments = {"sleep", "60"}, .timeout = 10ms};
  EXPECT_NONFATAL_FAILURE(run(slow), "ran out of time");
}

}  // namespace
}  // namespace twinvm::test
