// How a primary gets a standby, loses it, and moves to it.

#include <sys/stat.h>

#include "system/standby/spare.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;
using Pact = PrimaryTest;
using LongPact = PrimaryTest;

TEST_F(Pact, MovesARunningGuest) {
  rounds_ = 150;
  Spare spare{shared()};
  Running running{primary("")};
  await_round(5);
  EXPECT_EQ(ctl({"migrate", spare.address()}).status, 0);
  EXPECT_EQ(running.wait().status, kMoved);
  expect_it_to_finish(spare);
}

TEST_F(LongPact, OutlastsItsStandbyAndTakesANewOne) {
  rounds_ = 600;
  Spare first{shared()};
  Running running{primary(first.address())};
  await_round(10);
  kill(first.running);
  ASSERT_TRUE(running.await_error("goes on without its standby")) << running.err();

  Spare second{shared()};
  ASSERT_EQ(ctl({"standby", second.address()}).status, 0);
  EXPECT_THAT(ctl({"status"}).out, HasSubstr(second.address()));
  kill(running);
  expect_it_to_finish(second);
}

TEST_F(LongPact, LeavesTheGuestWithThePrimaryInAPartition) {
  Spare spare{shared()};
  Running running{primary(spare.address())};
  await_round(10);
  spare.proxy.dark = true;
  EXPECT_EQ(running.wait().status, 0) << running.err();
  const Outcome outcome = spare.running.wait();
  EXPECT_EQ(outcome.status, kRefused);
  EXPECT_THAT(outcome.err, HasSubstr("goes on without it"));
  EXPECT_TRUE(ended_as_native());
}

TEST_F(LongPact, DoesNotMoveAGuestThatWouldLoseItsInput) {
  Spare spare{shared()};
  Running running{primary(spare.address(), {}, {"cat"})};
  running.send("one\n");
  ASSERT_TRUE(running.await("one\n"));
  EXPECT_THAT(ctl({"migrate", spare.address()}).err, HasSubstr("would stay behind"));
  running.send("two\n");
  EXPECT_EQ(running.finish().out, "one\ntwo\n");
}

TEST_F(LongPact, CopiesAGuestThatKeepsWritingMuchMemory) {
  const std::string script = R"($| = 1; $a = "x" x 1e8; print "ready\n";
      for $n (1 .. 3000) { substr($a, $n * $_ * 4099 % 1e8, 1) = chr $n % 256 for 1 .. 50;
                           select undef, undef, undef, 0.001 }
      print unpack("%32N*", $a), "\n")";
  Spare spare{shared()};
  timeout_ = "4s";
  Running running{primary("", {"--mode", "performance"}, {"perl", "-e", script})};
  ASSERT_TRUE(running.await("ready\n"));
  ASSERT_EQ(ctl({"migrate", spare.address()}).status, 0);
  EXPECT_EQ("ready\n" + spare.running.wait().out, run({{"perl", "-e", script}}).out);
}

TEST_F(LongPact, IsMadeByAGuestThatIsResumedAndSaved) {
  rounds_ = 400;
  save_and_kill({});
  const auto round = static_cast<unsigned>(std::ranges::count(work_.read("log"), '\n'));
  Spare spare{shared()};
  Running running{resume(
      {"--shared", shared(), "--standby", spare.address(), "--save-every", "100ms"}, ">>out")};
  await_round(round + 50);
  kill(running);
  expect_it_to_finish(spare);
}

TEST_F(Pact, NamesWhatIsWrongBeforeTheGuestStarts) {
  const auto expect_refusal = [&](const std::string& address, const char* reason) {
    const Outcome outcome = run(primary(address, {}, {"echo", "started"}));
    EXPECT_EQ(outcome.status, kRefused);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  };
  for (const char* address : {"spare", "spare:", ":7400", "spare:70000", "::1:7400", "a:1,,b:2"})
    expect_refusal(address, "is not an address");
  std::filesystem::create_directories(shared());
  ASSERT_EQ(::chmod(shared().c_str(), 0777), 0);
  expect_refusal("spare:7400", "must be this user's alone");
}

TEST_F(LongPact, IsRefusedByAStandbyWithACopyOfTheFolder) {
  const Spare maker{shared()};
  std::filesystem::copy(shared(), scratch_ / "copy");
  const Spare spare{scratch_ / "copy"};
  const Outcome outcome = run(primary(spare.address(), {}, {"true"}));
  EXPECT_EQ(outcome.status, kRefused);
  EXPECT_THAT(outcome.err, HasSubstr("not the same folder"));
}

}  // namespace
}  // namespace twinvm::test
