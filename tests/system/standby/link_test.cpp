// A primary and its standby on a bad network.

#include "support/eventually.h"
#include "support/seed.h"
#include "system/standby/spare.h"

namespace twinvm::test {
namespace {

using testing::HasSubstr;

class StandbyLink : public PrimaryTest {
 protected:
  void expect_no_parting(Running& running, Spare& spare) const {
    EXPECT_EQ(running.wait(), Outcome{});
    EXPECT_EQ(spare.running.wait().status, 0) << spare.running.err();
    EXPECT_FALSE(spare.took_over());
    EXPECT_TRUE(ended_as_native());
  }
};
using LongStandbyLink = StandbyLink;

TEST_F(StandbyLink, OutlastsDamageCutsAndGarbage) {
  Spare spare{shared()};
  const Fd silent = connect_loopback(spare.port);
  Running running{primary(spare.address())};
  for (int trouble = 1; trouble <= 4; ++trouble) {
    await_round(10 * trouble);
    write_all(connect_loopback(spare.port).get(), bytes_of_text(random_bytes(500, trouble)),
              "garbage");
    if (trouble % 2 == 0) spare.proxy.cut();
    if (trouble % 2 == 1) spare.proxy.to_damage = 1;
    ASSERT_TRUE(eventually([&] { return spare.proxy.connections > trouble; }));
  }
  expect_no_parting(running, spare);
}

TEST_F(LongStandbyLink, TurnsAwayAPrimaryWithAnotherKey) {
  Spare spare{shared()};
  const Outcome stranger = run(under_exec(
      {{"echo", "started"}}, {"--shared", scratch_ / "other", "--standby", spare.address()}));
  EXPECT_EQ(stranger.status, kRefused);
  EXPECT_EQ(stranger.out, "");
  EXPECT_THAT(stranger.err, HasSubstr("no standby with the same --shared folder"));

  Running running{primary(spare.address())};
  expect_no_parting(running, spare);
}

TEST_F(LongStandbyLink, ShowsNothingOfTheGuest) {
  // Random bytes would show through compression.
  const std::string secret = random_bytes(100'000, seed());
  work_.write("secret", secret);
  Spare spare{shared()};
  spare.proxy.overhears = true;
  EXPECT_EQ(run(primary(spare.address(), {}, {"cat", "secret"})).out, secret);
  const std::string overheard = spare.proxy.overheard();
  EXPECT_GT(overheard.size(), secret.size());
  for (std::size_t at = 0; at < secret.size(); at += 1000)
    ASSERT_EQ(overheard.find(secret.substr(at, 16)), std::string::npos);
}

TEST_F(LongStandbyLink, NeedsOnlyOneOfItsPaths) {
  // Waiting for the lost path to be given up would take longer than this test may.
  timeout_ = "1h";
  Spare spare{shared()};
  Proxy second{spare.port};
  Running running{primary(spare.address() + ',' + second.address())};
  await_round(10);
  spare.proxy.dark = true;
  await_round(40);
  spare.proxy.dark = false;
  second.dark = true;
  await_round(80);
  second.dark = false;
  expect_no_parting(running, spare);
}

TEST_F(LongStandbyLink, HoldsOutputUntilTheStandbyHasItsLog) {
  timeout_ = "1min";
  Spare spare{shared()};
  Running running{primary(spare.address())};
  await_round(10);
  spare.proxy.dark = true;
  std::this_thread::sleep_for(500ms);
  const auto held = tree_of(work_.path());
  std::this_thread::sleep_for(500ms);
  EXPECT_EQ(tree_of(work_.path()), held);
  EXPECT_LT(work_.read("out").size(), native_output().size());
  spare.proxy.dark = false;
  expect_no_parting(running, spare);
}

TEST_F(LongStandbyLink, SlowsAPrimaryThatWouldRunAway) {
  timeout_ = "1min";
  Spare spare{shared()};
  Running running{primary(spare.address(), {"--mode", "performance"}, {"cksum", "/dev/urandom"})};
  ASSERT_TRUE(await_standby("ready"));
  const auto sent = [&] {
    return Report{scratch_.write("status", ctl({"status"}).out)}.count("link_bytes");
  };
  spare.running.signal(SIGSTOP);
  std::int64_t stuck = 0;
  ASSERT_TRUE(eventually(
      [&] {
        const std::int64_t before = stuck;
        return (stuck = sent()) == before;
      },
      20s, 500ms));
  spare.running.signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return sent() > stuck; }));
}

}  // namespace
}  // namespace twinvm::test
