// Flips in the monitor's own memory, made from outside. docs/faults.md gives the counts.
#include <fcntl.h>
#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <future>
#include <random>

#include "support/experiment.h"
#include "support/product.h"
#include "support/seed.h"
#include "tools/inject/own_memory.h"

namespace twinvm::test {
namespace {

/// One flip while `command` streams its input to its output. Names what came of it.
std::string outcome_of_a_flip(const Command& command, const std::string& right,
                              std::uint64_t seed) {
  std::mt19937_64 random{seed};
  const Scratch scratch;
  // There the guest's RAM is no part of the heap. The flips in the guest cause the rollbacks that
  // bring the log and the image into use.
  Running monitor{
      under_exec({.arguments = command.arguments},
                 {"--host", "direct", "--interval", "10ms", "--core", "none", "--fault-rate", "20",
                  "--seed", std::to_string(seed), "--report", scratch / "report"})};
  // Enough to fill the program's buffer, so that some output comes.
  const std::size_t first = std::uniform_int_distribution{64 * kKiB, command.input.size()}(random);
  monitor.send(command.input.substr(0, first));
  EXPECT_TRUE(monitor.await(right.substr(0, 1)) && monitor.flush());
  monitor.send(command.input.substr(first));
  std::promise<void> ended;
  auto flipping = std::async(std::launch::async, [&] {
    std::this_thread::sleep_for(1us * (random() % 2000));
    EXPECT_TRUE(inject::flip_in_heap(monitor.pid(), random));
  });
  auto hung = std::async(std::launch::async, [&] {
    const bool late = ended.get_future().wait_for(30s) == std::future_status::timeout;
    if (late) monitor.signal(SIGKILL);
    return late;
  });
  static_cast<void>(monitor.flush());
  flipping.get();
  const Outcome outcome = monitor.finish();
  ended.set_value();
  if (hung.get()) return "hang";
  if (outcome.status == 0) {
    EXPECT_TRUE(outcome.out == right) << "a silent wrong output, with --seed " << seed;
    return outcome.out == right ? "right output" : "SILENT WRONG OUTPUT";
  }
  return fmt::format("status {}, with {} output until then", outcome.status,
                     right.starts_with(outcome.out) ? "right" : "wrong");
}

void flip_in_heaps(unsigned count) {
  constexpr unsigned kAtOnce = 2;
  const std::uint64_t first = seed();
  const Command command{{"tr", "a-y", "b-z"}, wordy_text(2 * kMiB, first)};
  const std::string right = run(command).out;
  std::map<std::string, unsigned> outcomes;
  for (unsigned done = 0; done < count; done += kAtOnce) {
    std::array<std::future<std::string>, kAtOnce> runs;
    for (unsigned i = 0; i < kAtOnce; ++i) {
      runs.at(i) =
          std::async(std::launch::async, outcome_of_a_flip, command, right, first + done + i);
    }
    for (auto& one : runs) ++outcomes[one.get()];
  }
  for (const auto& [outcome, times] : outcomes) fmt::print("{:>6}  {}\n", times, outcome);
  EXPECT_GT(outcomes["right output"], count / 2);
}

TEST(DirectHeap, SurvivesMostFlips) { flip_in_heaps(10); }
TEST(LongDirectHeap, AThousandFlipsGiveNoSilentWrongOutput) { flip_in_heaps(1000); }

}  // namespace
}  // namespace twinvm::test
