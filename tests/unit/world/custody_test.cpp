#include "world/custody.h"

#include <random>

#include "support/seed.h"
#include "unit/world/fixture.h"
#include "world/host_file.h"

namespace twinvm::test {
namespace {

TEST(Seal, MendsAnyOneWordAndNeverVouchesForWrongBytes) {
  std::mt19937_64 random{seed()};
  for (int round = 0; round < 2000; ++round) {
    const Bytes right = copy_of(bytes_of_text(random_bytes(1 + random() % 300, random())));
    const Seal seal{right};
    Bytes bytes = right;
    ASSERT_EQ(seal.mend(bytes), Seal::Verdict::intact);
    bytes[random() % bytes.size()] ^= 1 + random() % 255;
    ASSERT_EQ(seal.mend(bytes), Seal::Verdict::mended);
    ASSERT_EQ(bytes, right);
    for (int flip = 0; flip < 3; ++flip) bytes[random() % bytes.size()] ^= 1U << random() % 8;
    ASSERT_TRUE(seal.mend(bytes) == Seal::Verdict::lost || bytes == right);
  }
}

class PutBackInput : public testing::Test {
 protected:
  /// Puts back a text, and flips bits in the stream's copy of it.
  void put_back_damaged(std::initializer_list<std::size_t> places) {
    Bytes bytes = copy_of(bytes_of_text("what the leader had read"));
    const ByteSpan kept = bytes;
    stream_.put_back({custody_, "input", std::move(bytes)});
    for (const std::size_t place : places) kept[place] ^= 1;
  }

  HostPipe pipe_;
  world::HostFile file_{std::move(pipe_.reader)};
  world::Custody custody_;
  world::Stream stream_{file_};
};

TEST_F(PutBackInput, IsRepairedBeforeItIsReadAgain) {
  unsigned repairs = 0;
  custody_.on_repair = [&](const char*) { ++repairs; };
  put_back_damaged({20});
  EXPECT_EQ(text(stream_.take(4)), "what");
  EXPECT_EQ(text(stream_.take(99)), " the leader had read");
  EXPECT_EQ(repairs, 1U);
}

TEST_F(PutBackInput, IsNeitherReadNorSavedIfItCannotBeRepaired) {
  put_back_damaged({1, 20});
  EXPECT_THROW(stream_.progress(), LostCopy);
  EXPECT_THROW(stream_.take(99), LostCopy);
  EXPECT_THROW(custody_.check(), LostCopy);
}

}  // namespace
}  // namespace twinvm::test
