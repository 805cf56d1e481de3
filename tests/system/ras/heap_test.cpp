// Flips in the monitor's own memory, made from outside. docs/faults.md gives the counts.
#include <fcntl.h>
#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <future>
#include <random>

#include "base/address.h"
#include "base/error.h"
#include "support/eventually.h"
#include "support/experiment.h"
#include "support/product.h"
#include "support/seed.h"

namespace twinvm::test {
namespace {

/// The pages of a process that are its own, in RAM, and neither a file's nor a stack's.
std::vector<std::uint64_t> heap_pages(pid_t pid) {
  constexpr std::uint64_t kPresent = 1ULL << 63;
  const Fd pagemap = open_file(fmt::format("/proc/{}/pagemap", pid), O_RDONLY);
  std::ifstream maps{fmt::format("/proc/{}/maps", pid)};
  std::vector<std::uint64_t> pages;
  std::uint64_t after_guard = 0;
  for (std::string line; std::getline(maps, line);) {
    const std::uint64_t start = std::stoull(line, nullptr, 16);
    const std::uint64_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    if (line.find(" ---p ") != std::string::npos && end - start == kPageSize) after_guard = end;
    const bool named = line.find_first_of("/[") != std::string::npos && !line.ends_with("[heap]");
    if (line.find(" rw-p ") == std::string::npos || named || start == after_guard) continue;
    std::vector<std::uint64_t> entries((end - start) / kPageSize);
    checked(::pread(pagemap.get(), entries.data(), entries.size() * sizeof entries[0],
                    static_cast<off_t>(start / kPageSize * sizeof entries[0])),
            "pagemap");
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if ((entries[i] & kPresent) != 0) pages.push_back(start + i * kPageSize);
    }
  }
  return pages;
}

bool is_stopped(pid_t pid) {
  for (const auto& task : std::filesystem::directory_iterator{fmt::format("/proc/{}/task", pid)}) {
    std::string status;
    std::getline(std::ifstream{task.path() / "stat"}, status);
    if (status.find(") T ") == std::string::npos) return false;
  }
  return true;
}

/// The process stands still meanwhile, so that just one bit changes.
void flip_in_heap(const Running& monitor, std::mt19937_64& random) {
  monitor.signal(SIGSTOP);
  ASSERT_TRUE(eventually([&] { return is_stopped(monitor.pid()); }, 20s, 1ms));
  const std::vector<std::uint64_t> pages = heap_pages(monitor.pid());
  const auto address = static_cast<off_t>(pages.at(random() % pages.size()) + random() % kPageSize);
  const Fd memory = open_file(fmt::format("/proc/{}/mem", monitor.pid()), O_RDWR);
  std::uint8_t byte = 0;
  EXPECT_EQ(::pread(memory.get(), &byte, 1, address), 1);
  byte ^= 1U << random() % 8;
  EXPECT_EQ(::pwrite(memory.get(), &byte, 1, address), 1);
  monitor.signal(SIGCONT);
}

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
    flip_in_heap(monitor, random);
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
