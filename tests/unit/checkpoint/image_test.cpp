#include "engine/checkpoint/image.h"

#include <gtest/gtest.h>

namespace twinvm {
namespace {

class CheckpointImage : public testing::Test {
 protected:
  /// Commits `count` pages full of `value`.
  void commit(std::uint8_t value, PageNumber count = 1) {
    const Bytes page(kPageSize, value);
    Snapshot snapshot;
    for (PageNumber number = 0; number < count; ++number) {
      snapshot.pages.push_back({number, page_checksum(page), pool_.copy(page)});
    }
    image_.commit(std::move(snapshot), 0, value);
  }

  PagePool pool_;
  Image image_;
};

TEST_F(CheckpointImage, RewindsThroughItsLastFewGenerations) {
  for (int value = 1; value <= 9; ++value) commit(value);
  for (int value = 8; value > 9 - static_cast<int>(Image::kMostGenerations); --value) {
    ASSERT_TRUE(image_.rewind());
    EXPECT_EQ(image_.page(0).bytes()[100], value);
    EXPECT_EQ(image_.newest().position, value);
    EXPECT_TRUE(image_.intact(0));
  }
  EXPECT_FALSE(image_.rewind());
}

TEST_F(CheckpointImage, KeepsNoUndoBeyondItsBound) {
  commit(1);
  commit(2, Image::kMostUndoBytes / kPageSize + 1);
  EXPECT_FALSE(image_.rewind());
  EXPECT_EQ(image_.page(0).bytes()[0], 2);
}

TEST_F(CheckpointImage, RepairsOneBitAloneAndMoreFromAGoodCopy) {
  commit(7);
  image_.storage(0)[4000] ^= 0x10;
  EXPECT_FALSE(image_.intact(0));
  EXPECT_TRUE(image_.repair(0, {}));
  EXPECT_EQ(image_.storage(0)[4000], 7);

  image_.storage(0)[1] ^= 3;
  const Bytes bad(kPageSize, 6);
  const Bytes good(kPageSize, 7);
  EXPECT_FALSE(image_.repair(0, std::array<ByteView, 1>{bad}));
  EXPECT_TRUE(image_.repair(0, std::array<ByteView, 2>{bad, good}));
  EXPECT_TRUE(image_.intact(0));
}

}  // namespace
}  // namespace twinvm
