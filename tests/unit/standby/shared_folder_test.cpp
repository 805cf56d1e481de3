#include "standby/host/shared_folder.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <future>

#include "base/error.h"
#include "support/scratch.h"

namespace twinvm::standby {
namespace {

TEST(SharedFolder, GivesBothHostsOneKeyAndEachPactOneWinner) {
  const test::Scratch scratch;
  SharedFolder here{scratch / "shared"};
  SharedFolder there{scratch / "shared"};
  EXPECT_EQ(here.key(), there.key());
  EXPECT_NE(here.key(), SharedFolder{scratch / "other"}.key());

  for (int race = 0; race < 10; ++race) {
    const Pact pact = here.open();
    ASSERT_TRUE(there.is_open(pact));
    auto standby_wins =
        std::async(std::launch::async, [&] { return there.claim(pact, Party::standby); });
    const bool primary_wins = here.claim(pact, Party::primary);
    EXPECT_NE(primary_wins, standby_wins.get());
    EXPECT_EQ(here.claim(pact, Party::primary), primary_wins);
    EXPECT_FALSE(there.is_open(pact));
  }
}

TEST(SharedFolder, RefusesAKeyThatOthersCanReadOrThatIsNone) {
  const test::Scratch scratch;
  const std::string key = scratch.write("key", std::string(32, 'k'));
  ASSERT_EQ(::chmod(key.c_str(), 0640), 0);
  EXPECT_THROW(SharedFolder{scratch.path()}, Error);
  ASSERT_EQ(::chmod(key.c_str(), 0600), 0);
  EXPECT_NO_THROW(SharedFolder{scratch.path()});
  scratch.write("key", "the user's own");
  EXPECT_THROW(SharedFolder{scratch.path()}, Error);
  EXPECT_EQ(scratch.read("key"), "the user's own");
}

}  // namespace
}  // namespace twinvm::standby
