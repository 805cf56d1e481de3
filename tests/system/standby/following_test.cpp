// A standby makes every step of its primary's, and comes to the same state.

#include "support/experiment.h"
#include "support/seed.h"
#include "system/standby/spare.h"

namespace twinvm::test {
namespace {

/// The parameter is the primary's mode.
class LongFollowing : public PrimaryTest, public testing::WithParamInterface<std::string> {
 protected:
  void expect_it_to_follow(const Arguments& command) {
    SCOPED_TRACE(testing::PrintToString(command));
    Spare spare{shared()};
    const Outcome expected = run({.arguments = command, .directory = work_.path()});
    EXPECT_TRUE(same_outcome(
        expected,
        run(primary(spare.address(), {"--mode", GetParam(), "--interval", "20ms"}, command))));
    EXPECT_EQ(spare.running.wait().status, expected.status) << spare.running.err();
    EXPECT_EQ(spare.report().count("divergences"), 0) << spare.scratch.read("events");
    rendezvous_ += spare.report().count("rendezvous");
  }

  std::int64_t rendezvous_ = 0;
};

TEST_P(LongFollowing, FindsItsPlaceInLoopsThatHideTheirProgress) {
  for (const char* kind : {"memory", "xmm", "short", "loop"})
    expect_it_to_follow({guest_program("loops"), kind, "400000000"});
  // The page that counts is one of thousands that have changed.
  expect_it_to_follow({guest_program("loops"), "memory_after_much", "20000000"});
  EXPECT_GT(rendezvous_, 10);
}

TEST_P(LongFollowing, KeepsUpWithThreadsAndProcesses) {
  work_.write("text", wordy_text(4 * kMiB, seed()));
  expect_it_to_follow({"zstd", "-T2", "-9", "-c", "text"});
  expect_it_to_follow({"sh", "-c", "gzip <text | tee packed | gzip -d | sort | cksum; rm packed"});
  expect_it_to_follow(
      {"/usr/bin/python3", "-Sc", "print(sum(len(str(i * i)) for i in range(3000000)))"});
  expect_it_to_follow({guest_program("frequent_calls"), "mixture"});
  EXPECT_GT(rendezvous_, 10);
}

INSTANTIATE_TEST_SUITE_P(, LongFollowing, testing::Values("performance", "reliable"),
                         [](const auto& mode) { return mode.param; });

}  // namespace
}  // namespace twinvm::test
