// Three guests that pass messages round a ring, saved as a group.

#include <fmt/format.h>

#include <list>
#include <random>

#include "support/eventually.h"
#include "support/seed.h"
#include "system/standby/spare.h"

namespace twinvm::test {
namespace {

class LongGroup : public testing::Test {
 protected:
  static constexpr int kMembers = 3;

  std::string file(int rank, const char* kind) const {
    return scratch_ / fmt::format("{}{}", rank, kind);
  }

  Arguments ring() const {
    return {guest_program("ring"), std::to_string(port_), std::to_string(kMembers),
            std::to_string(rounds_)};
  }

  void start(bool resumes) {
    members_.clear();
    for (int rank = 0; rank < kMembers; ++rank) {
      const std::string socket = file(rank, ".qmp");
      const std::string saves = file(rank, "");
      Arguments words =
          resumes ? Arguments{twinvm_binary(), "resume", "--qmp", socket, saves}
                  : under_exec({ring()}, {"--qmp", socket, "--checkpoint-dir", saves}).arguments;
      words.insert(words.begin(),
                   {"sh", "-c", R"(exec "$@" >>"$0" </dev/null)", file(rank, ".out")});
      members_.emplace_back(
          Command{.arguments = words, .environment = {{"SLURM_PROCID", std::to_string(rank)}}});
    }
  }

  std::ptrdiff_t rounds_done() const {
    return std::filesystem::exists(file(2, ".out"))
               ? std::ranges::count(scratch_.read("2.out"), '\n')
               : 0;
  }

  void run_on(int rounds) const {
    const std::ptrdiff_t goal = rounds_done() + rounds;
    ASSERT_TRUE(eventually([&] { return rounds_done() >= goal; }));
  }

  Command checkpoint(std::initializer_list<int> ranks = {0, 1, 2}) const {
    Command command{{twinvm_binary(), "group", "checkpoint"}};
    for (const int rank : ranks) command.arguments.push_back(file(rank, ".qmp"));
    return command;
  }

  void kill_all() {
    for (const Running& member : members_) member.signal(SIGKILL);
    for (Running& member : members_) EXPECT_EQ(member.wait().status, kKilled) << member.err();
  }

  void expect_native_output() const {
    std::list<Running> natives;
    for (int rank = 0; rank < kMembers; ++rank)
      natives.emplace_back(
          Command{.arguments = ring(), .environment = {{"SLURM_PROCID", std::to_string(rank)}}});
    for (int rank = 0; Running & native : natives) {
      const std::string expected = native.wait().out;
      EXPECT_EQ(std::ranges::count(expected, '\n'), rounds_);
      EXPECT_EQ(scratch_.read(fmt::format("{}.out", rank++)), expected);
    }
  }

  void resume_to_the_end() {
    start(true);
    for (Running& member : members_) EXPECT_EQ(member.wait().status, 0) << member.err();
    expect_native_output();
  }

  Scratch scratch_;
  std::uint16_t port_ = free_port();
  int rounds_ = 60;
  std::list<Running> members_;
};

TEST_F(LongGroup, ResumesFromItsCheckpoint) {
  rounds_ = 150;
  start(false);
  run_on(5);
  ASSERT_EQ(run(checkpoint()), Outcome{});
  run_on(5);
  EXPECT_THAT(run(checkpoint({0, 1})).err, testing::HasSubstr("all must be named"));
  EXPECT_THAT(run(checkpoint({0, 1, 1})).err, testing::HasSubstr("named twice"));
  kill_all();
  resume_to_the_end();
}

TEST_F(LongGroup, HasAWholeCheckpointWheneverItIsKilled) {
  std::mt19937_64 random{seed()};
  rounds_ = 1500;
  start(false);
  run_on(5);
  const Instant began = Clock::now();
  ASSERT_EQ(run(checkpoint()), Outcome{});
  const Duration length = Clock::now() - began;

  int interrupted = 0;
  for (int life = 0; life < 40 && !HasFailure(); ++life) {
    Running saving{checkpoint()};
    std::this_thread::sleep_for(Duration{random() % length.count()});
    kill_all();
    interrupted += saving.wait().status != 0 ? 1 : 0;
    start(true);
    for (int rank = 0; rank < kMembers; ++rank)
      ASSERT_TRUE(eventually([&] {
        return run({{twinvm_binary(), "ctl", file(rank, ".qmp"), "status"}}).status == 0;
      }));
    run_on(2);
  }
  EXPECT_GT(interrupted, 0);
  kill_all();
  resume_to_the_end();
}

TEST_F(LongGroup, IsSavedRequeuedAndResumedUnderSlurm) {
  constexpr int kCannotHaveSlurm = 77;
  rounds_ = 1000;
  Command command{.arguments = {source_path("tests/system/campaign/with-slurm"), scratch_ / "slurm",
                                source_path("tests/system/standby/requeue"), scratch_.path()},
                  .directory = scratch_.path(),
                  .environment = {{"TWINVM", twinvm_binary()}},
                  .timeout = 10min};
  for (const std::string& word : ring()) command.arguments.push_back(word);
  const Outcome outcome = run(command);
  if (outcome.status == kCannotHaveSlurm) GTEST_SKIP() << outcome.err;
  ASSERT_EQ(outcome.status, 0) << outcome << scratch_.read("job.log");
  EXPECT_THAT(outcome.out, testing::HasSubstr("Restarts=1"));
  const auto is_mark = [](const auto& entry) { return entry.first.ends_with(".group"); };
  for (int rank = 0; rank < kMembers; ++rank)
    EXPECT_EQ(std::ranges::count_if(tree_of(file(rank, "")), is_mark), 1);
  expect_native_output();
}

}  // namespace
}  // namespace twinvm::test
