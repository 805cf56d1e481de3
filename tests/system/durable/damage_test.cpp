#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "storage/durable/chain.h"
#include "support/seed.h"
#include "system/durable/job.h"

namespace twinvm::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

void rewrite(const fs::path& path, ByteView bytes) {
  write_all(open_file(path, O_WRONLY | O_TRUNC).get(), bytes, "rewrite");
}

void flip_a_bit(const fs::path& path) {
  Bytes bytes = read_file(path);
  const std::uint64_t bit = seed() % (bytes.size() * 8);
  bytes[bit / 8] ^= 1U << bit % 8;
  rewrite(path, bytes);
}

class DamagedSaves : public JobTest {
 protected:
  /// The resume must fail, say this, and leave the job's files alone.
  void expect_refusal(const std::string& reason, const Arguments& options = {}) {
    const auto before = tree_of(work_.path());
    const Outcome outcome = run(resume(options, ">>out"));
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(reason));
    EXPECT_EQ(tree_of(work_.path()), before);
  }

  void expect_fallback(const fs::path& damaged, const fs::path& whole) {
    const Outcome outcome = run(resume({}, ">>out"));
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err,
                AllOf(HasSubstr(damaged), HasSubstr("resuming from " + whole.native())));
    EXPECT_TRUE(ended_as_native());
  }
};

TEST_F(DamagedSaves, ATruncatedCheckpointGivesWayToTheOneBefore) {
  save_and_kill({});
  const auto files = checkpoints();
  fs::resize_file(files.at(2), seed() % fs::file_size(files.at(2)));
  expect_fallback(files[2], files[1]);
}

TEST_F(DamagedSaves, AFlippedBitTakesTheIncrementsAfterItAlong) {
  save_and_kill({"--mode", "performance"});
  const auto files = checkpoints();
  ASSERT_EQ(files.at(2).extension(), ".step");
  flip_a_bit(files[1]);
  expect_fallback(files[1], files[0]);
}

TEST_F(DamagedSaves, WhatCannotBeResumedRightlyIsRefusedByName) {
  save_and_kill({"--mode", "performance"});
  const auto with = [&](const fs::path& path, const auto& spoil, const std::string& reason) {
    const Bytes whole = read_file(path);
    const auto time = fs::last_write_time(path);
    spoil(path);
    expect_refusal(reason);
    rewrite(path, whole);
    fs::last_write_time(path, time);
  };
  const auto append = [](const fs::path& path) {
    write_all(open_file(path, O_WRONLY | O_APPEND).get(), bytes_of_text("more"), "append");
  };
  const fs::path journal =
      durable::numbered_files(saves() + "/journal", ".changes").rbegin()->second;
  with(journal, flip_a_bit, journal);
  with(
      journal, [](const fs::path& path) { fs::resize_file(path, 0); }, "journal is damaged");
  with(in_work("input"), append, in_work("input") + " has been changed by someone else");
  std::this_thread::sleep_for(600ms);
  with(in_work("table"), append, in_work("table") + " has been changed by someone else");

  with(
      checkpoints().back(),
      [](const fs::path& path) {
        // The version follows the magic, and the header's checksum follows the kind of content.
        Bytes bytes = read_file(path);
        store(bytes, 8, kFormatVersion + 1);
        store(bytes, 16, checksum(ByteView{bytes}.first(16)));
        rewrite(path, bytes);
      },
      "use a newer one");
  expect_refusal("keeps its --memory", {"--memory", "1G"});
  expect_refusal("overlay", {"--overlay"});
  EXPECT_THAT(run(job({})).err, HasSubstr("holds the checkpoints of an earlier run"));

  fs::last_write_time(in_work("input"), fs::file_time_type::clock::now());
  EXPECT_EQ(run(resume({"--accept-changed", "input"}, ">>out")), Outcome{});
  EXPECT_TRUE(ended_as_native());
}

TEST_F(DamagedSaves, AMissingProcessorFeatureIsNamed) {
  save_and_kill({}, ">out", 0);
  const fs::path path = checkpoints().at(0);
  durable::Checkpoint checkpoint = durable::peek(durable::Directory{saves()});
  state::Origin origin = *checkpoint.origin;
  // No guest is ever shown this one.
  constexpr std::uint32_t kTransactions = 1U << 11;
  for (auto& entry : origin.processor.entries) {
    if (entry.function == 7 && entry.index == 0) entry.ebx |= kTransactions;
  }
  checkpoint.origin = std::make_shared<state::Origin>(origin);
  Bytes bytes;
  durable::write_checkpoint(state::sink_of(bytes), checkpoint, {}, {});
  rewrite(path, bytes);
  expect_refusal("features that this one lacks");
}

TEST_F(DamagedSaves, ADirectoryHasOneUserAndIsTheOwnersAlone) {
  Running running{job({"--paused"})};
  while (ctl({"checkpoint"}).status != 0) std::this_thread::sleep_for(5ms);
  const Outcome second = run({.arguments = {twinvm_binary(), "resume", saves()}});
  EXPECT_EQ(second.status, 125);
  EXPECT_THAT(second.err, HasSubstr("is in use"));
  for (const auto& [name, text] : tree_of(saves())) {
    EXPECT_THAT(text, testing::MatchesRegex("[67]00.*")) << name;
  }
}

// A limit on the size of files stands in for a full disk, as it needs no privileges.
TEST_F(DamagedSaves, ASaveThatFailsLosesNothingAndStopsNothing) {
  rounds_ = 150;
  Running running{job({"--save-every", "1h", "--mode", "performance"}, ">out")};
  await_round(10);
  ASSERT_EQ(ctl({"checkpoint"}).status, 0);
  ASSERT_EQ(ctl({"pause"}).status, 0);
  const auto before = checkpoints();

  const auto limit_to = [&](rlim_t size) {
    const rlimit limit{size, RLIM_INFINITY};
    ASSERT_EQ(::prlimit(running.pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  };
  limit_to(1000);
  EXPECT_THAT(ctl({"checkpoint"}).err, HasSubstr("File too large"));
  EXPECT_TRUE(running.await_error("cannot save a checkpoint, and the guest runs on"));
  EXPECT_EQ(checkpoints(), before);
  limit_to(RLIM_INFINITY);

  const auto rounds = std::ranges::count(work_.read("log"), '\n');
  ASSERT_EQ(ctl({"resume"}).status, 0);
  await_round(rounds + 20);
  running.signal(SIGKILL);
  running.wait();
  EXPECT_EQ(run(resume({}, ">>out")), Outcome{});
  EXPECT_TRUE(ended_as_native());
}

}  // namespace
}  // namespace twinvm::test
