#include "storage/durable/chain.h"

#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "system/boot/boot.h"
#include "system/durable/job.h"

namespace twinvm::test {
namespace {

std::map<PageNumber, Bytes> ram_of(const durable::Chain& chain) {
  std::map<PageNumber, Bytes> ram;
  chain.for_each_page([&](const state::PageView& page) {
    ram[page.number] = copy_of(page.bytes);
    if (page.sum == 0) ram.erase(page.number);
  });
  return ram;
}

class Increments : public JobTest {
 protected:
  void await_control() const {
    while (ctl({"status"}).status != 0) std::this_thread::sleep_for(5ms);
  }
};

TEST_F(Increments, AcrossSwitchesOfModeAddUpToAFullCheckpoint) {
  rounds_ = 100'000;
  Running running{job({"--save-every", "1h"}, ">out")};
  await_round(1);
  for (const char* mode : {"performance", "reliable", "performance"}) {
    ASSERT_EQ(ctl({"mode", mode}).status, 0);
    ASSERT_EQ(ctl({"checkpoint"}).status, 0);
    ASSERT_EQ(ctl({"checkpoint"}).status, 0);
  }
  running.signal(SIGTERM);
  ASSERT_EQ(running.wait().status, 128 + SIGTERM);
  const durable::Directory directory{saves()};
  const durable::Chain increments{directory};
  ASSERT_EQ(checkpoints().back().extension(), ".step");
  const auto ram = ram_of(increments);
  const auto attachments = increments.attachments();

  // A resumed guest's first checkpoint is full, and this one has not run.
  Running paused{resume({"--paused"}, ">>out")};
  await_control();
  ASSERT_EQ(ctl({"checkpoint"}).status, 0);
  const durable::Chain full{directory};
  ASSERT_EQ(checkpoints().back().extension(), ".full");
  EXPECT_GT(ram.size(), 1000U);
  EXPECT_TRUE(ram_of(full) == ram);
  EXPECT_EQ(full.attachments().size(), attachments.size());
  EXPECT_EQ(difference(full.last().replica, increments.last().replica), "");
}

TEST_F(Increments, AreCompactedSoThatTheDirectoryStaysSmall) {
  rounds_ = 100'000;
  Running running{job({"--save-every", "1ms", "--mode", "performance"}, ">out")};
  await_round(1);
  while (checkpoints().empty() || checkpoints().back().stem() < "00000070") {
    std::this_thread::sleep_for(10ms);
  }
  running.signal(SIGTERM);
  ASSERT_EQ(running.wait().status, 128 + SIGTERM);
  EXPECT_LE(checkpoints().size(), 34U);
  EXPECT_LE(durable::numbered_files(saves() + "/journal", ".changes").size(), 35U);
  EXPECT_GE(report().count("saves"), 70);
  EXPECT_GT(report().number("save_latency_ms/max"), 0);
}

// tests/data/durable/README.md says how it was made. It must never be made again.
TEST(SavedByFormat1, OpensAndRunsToItsEnd) {
  const Scratch scratch;
  std::filesystem::copy(source_path("tests/data/durable/format-1"), scratch / "saves",
                        std::filesystem::copy_options::recursive);
  const durable::Chain chain{durable::Directory{scratch / "saves"}};
  EXPECT_THAT(chain.complaints(), testing::IsEmpty());
  EXPECT_NE(chain.last().header.parent, 0U);
  EXPECT_EQ(state::revive(*chain.last().origin)->shape().cpus, 1U);
  EXPECT_FALSE(ram_of(chain).empty());

  const Outcome outcome =
      run({.arguments = {twinvm_binary(), "resume", scratch / "saves"}, .input = "\n\n"});
  if (outcome.err.find("features that this one lacks") != std::string::npos) {
    GTEST_SKIP() << "it opens, but cannot run here: " << outcome.err;
  }
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "3\n4\n");
}

}  // namespace
}  // namespace twinvm::test
