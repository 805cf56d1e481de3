#include "storage/durable/group.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "support/scratch.h"

namespace twinvm::durable {
namespace {

/// Two members whose checkpoint 1 is whole, and who have both prepared checkpoint 2.
class GroupMarks : public testing::Test {
 protected:
  GroupMarks() {
    for (Directory* member : {&decider_, &other_}) {
      member->claim();
      mark_prepared(*member, {70, 2, decider_.path(), 1});
      mark_whole(*member, 70);
      mark_prepared(*member, {30, 2, decider_.path(), 2});
    }
  }

  test::Scratch scratch_;
  Directory decider_{scratch_ / "decider"};
  Directory other_{scratch_ / "other"};
};

TEST_F(GroupMarks, CountForAllOnceTheDeciderHasRenamedItsOwn) {
  mark_whole(decider_, 30);
  EXPECT_EQ(settle_group(other_).value().number, 2U);
  EXPECT_EQ(settle_group(decider_).value().number, 2U);
  EXPECT_EQ(oldest_marked(other_), 2U);
}

TEST_F(GroupMarks, CountForNoneOnceAMemberHasGoneBack) {
  EXPECT_EQ(oldest_marked(other_), 1U);
  EXPECT_EQ(settle_group(other_).value().number, 1U);
  EXPECT_THROW(mark_whole(decider_, 30), Error);
  EXPECT_EQ(settle_group(decider_).value().number, 1U);
}

TEST_F(GroupMarks, AreNotGuessedAtWithoutTheDecider) {
  remove_all(decider_.path());
  EXPECT_THROW(settle_group(other_), Error);
}

}  // namespace
}  // namespace twinvm::durable
