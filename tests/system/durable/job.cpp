#include "system/durable/job.h"

#include <fmt/core.h>

#include <csignal>
#include <thread>

#include "base/checksum.h"
#include "storage/durable/directory.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

void prepare_folder(const Scratch& folder) {
  folder.write("input", random_bytes(1000, 1));
  folder.write("table", random_bytes(300'000, 2));
}

}  // namespace

std::map<std::string, std::string> tree_of(const std::filesystem::path& folder) {
  std::map<std::string, std::string> tree;
  for (const auto& entry : std::filesystem::recursive_directory_iterator{folder}) {
    const auto status = entry.symlink_status();
    std::string& text = tree[entry.path().lexically_relative(folder)];
    text = fmt::format("{:o}", static_cast<unsigned>(status.permissions()));
    if (is_symlink(status)) text += " to " + read_symlink(entry.path()).native();
    if (!is_regular_file(status)) continue;
    const Bytes contents = read_file(entry.path());
    text += fmt::format(", {} bytes, {:x}", contents.size(), checksum(contents));
  }
  return tree;
}

JobTest::JobTest() { prepare_folder(work_); }

void JobTest::kill(Running& running) {
  running.signal(SIGKILL);
  ASSERT_EQ(running.wait().status, 128 + SIGKILL) << running.err();
}

void JobTest::start_over() const {
  for (const auto& entry : std::filesystem::directory_iterator{work_.path()}) remove_all(entry);
  prepare_folder(work_);
}

Command JobTest::twinvm(const Arguments& words, const std::string& redirections) const {
  Arguments arguments{"sh", "-c", "exec \"$@\" " + redirections, "sh", twinvm_binary(), words[0]};
  arguments.insert(arguments.end(), {"--report", scratch_ / "report", "--events",
                                     scratch_ / "events", "--qmp", scratch_ / "qmp"});
  arguments.insert(arguments.end(), words.begin() + 1, words.end());
  return {.arguments = arguments, .directory = work_.path()};
}

Command JobTest::job(const Arguments& options, const std::string& redirections) const {
  Arguments words{"exec", "--checkpoint-dir", saves()};
  words.insert(words.end(), options.begin(), options.end());
  words.insert(words.end(), {"--", guest_program("long_job"), std::to_string(rounds_),
                             std::to_string(pause_ / 1us)});
  return twinvm(words, redirections);
}

Command JobTest::resume(const Arguments& options, const std::string& redirections) const {
  Arguments words{"resume", saves()};
  words.insert(words.end(), options.begin(), options.end());
  return twinvm(words, redirections);
}

Outcome JobTest::ctl(const Arguments& words) const {
  Arguments arguments{twinvm_binary(), "ctl", scratch_ / "qmp"};
  arguments.insert(arguments.end(), words.begin(), words.end());
  return run({arguments});
}

void JobTest::await_round(unsigned round) const {
  const auto reached = [&] {
    return std::filesystem::exists(in_work("log")) &&
           std::ranges::count(work_.read("log"), '\n') >= round;
  };
  for (const Instant limit = Clock::now() + 60s; !reached(); std::this_thread::sleep_for(2ms)) {
    ASSERT_LT(Clock::now(), limit) << "the job did not get to round " << round;
  }
}

void JobTest::save_and_kill(Arguments options, const std::string& redirections,
                            unsigned count) const {
  options.insert(options.end(), {"--save-every", "1h"});
  Running running{job(options, redirections)};
  // Pausing keeps a slow disk from letting the job run to its end.
  const auto stop_at = [&](unsigned round) {
    await_round(round);
    EXPECT_EQ(ctl({"pause"}).status, 0);
    return static_cast<unsigned>(std::ranges::count(work_.read("log"), '\n'));
  };
  unsigned round = stop_at(5);
  for (unsigned saved = 0; saved < count; ++saved) {
    EXPECT_EQ(ctl({"checkpoint"}).status, 0);
    EXPECT_EQ(ctl({"resume"}).status, 0);
    round = stop_at(round + 13);
  }
  kill(running);
}

const Scratch& JobTest::native() const {
  if (native_) return *native_;
  prepare_folder(native_.emplace());
  const Outcome outcome =
      run({.arguments = {"sh", "-c", "\"$@\" >out", "sh", guest_program("long_job"),
                         std::to_string(rounds_), "0"},
           .directory = native_->path()});
  EXPECT_EQ(outcome, Outcome{});
  return *native_;
}

std::string JobTest::native_output() const { return native().read("out"); }

testing::AssertionResult JobTest::ended_as_native() const {
  const auto expected = tree_of(native().path());
  const auto actual = tree_of(work_.path());
  if (expected == actual) return testing::AssertionSuccess();
  return testing::AssertionFailure() << testing::PrintToString(actual) << "\nis not\n"
                                     << testing::PrintToString(expected);
}

std::vector<std::filesystem::path> JobTest::checkpoints() const {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : durable::Directory{saves()}.list()) paths.push_back(entry.second.path);
  return paths;
}

}  // namespace twinvm::test
