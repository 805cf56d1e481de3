// tests/data/durable/README.md says how these were made. They must never be made again.

#include <gtest/gtest.h>

#include "storage/durable/chain.h"
#include "system/durable/job.h"

namespace twinvm::test {
namespace {

class FilesSavedByFormat1 : public testing::Test {
 protected:
  /// The guest was saved after the key "a", and killed after "b" and "c".
  Outcome resume(const std::string& archive) const {
    const Outcome unpacked = run({.arguments = {"tar", "--no-same-owner", "-xzf",
                                                source_path("tests/data/durable/" + archive)},
                                  .directory = folder_.path()});
    EXPECT_EQ(unpacked.status, 0) << unpacked;
    EXPECT_TRUE(durable::Chain{durable::Directory{folder_ / "saves"}}.complaints().empty());
    return run({.arguments = {"sh", "-c", "exec \"$0\" resume saves 9<.", twinvm_binary()},
                .input = "xy",
                .directory = folder_.path()});
  }

  bool has(const char* name) const { return std::filesystem::exists(folder_ / name); }

  Scratch folder_;
};

TEST_F(FilesSavedByFormat1, ArePutBackByTheJournal) {
  const Outcome outcome = resume("format-1-journal.tar.gz");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "a\nx\n");
  EXPECT_EQ(folder_.read("log"), "axy");
  EXPECT_TRUE(has("seen-y") && !has("seen-a") && !has("seen-c"));
}

TEST_F(FilesSavedByFormat1, GoOnInTheOverlay) {
  const Outcome outcome = resume("format-1-overlay.tar.gz");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "a\nx\n");
  EXPECT_EQ(folder_.read("table"), "0");
  EXPECT_FALSE(has("log"));
}

}  // namespace
}  // namespace twinvm::test
