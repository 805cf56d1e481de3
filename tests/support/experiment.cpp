#include "support/experiment.h"

#include <fmt/core.h>

#include <random>
#include <thread>

#include "backends/nested/host.h"

namespace twinvm::test {

Command Experiment::prepare(Command command, Arguments options) const {
  if (command.directory.empty()) command.directory = scratch_.path();
  options.insert(options.end(), {"--report", scratch_ / "report", "--events", scratch_ / "events"});
  return under_exec(std::move(command), options);
}

Outcome Experiment::run(Command command, Arguments options) {
  return test::run(prepare(std::move(command), std::move(options)));
}

Running& Experiment::start(Command command, Arguments options) {
  options.insert(options.end(), {"--qmp", socket()});
  running_ = std::make_unique<Running>(prepare(std::move(command), std::move(options)));
  const Instant deadline = Clock::now() + 60s;
  while (ctl({"status"}).status != 0 && Clock::now() < deadline) std::this_thread::sleep_for(5ms);
  return *running_;
}

Outcome Experiment::ctl(const Arguments& words) const {
  Arguments arguments{twinvm_binary(), "ctl", socket()};
  arguments.insert(arguments.end(), words.begin(), words.end());
  return test::run({arguments});
}

void Experiment::inject(const std::string& spec) const {
  EXPECT_EQ(ctl({"inject", spec}), (Outcome{0, "{\"landed\":true}\n", ""})) << spec;
}

void Experiment::cool_pages() const {
  for (int i = 0; i < kCoolingCheckpoints; ++i) ASSERT_EQ(ctl({"checkpoint"}).status, 0);
}

Report Experiment::status() const { return Report{scratch_.write("status", ctl({"status"}).out)}; }

std::string scaled(std::uint64_t amount) {
  return std::to_string(nested::inside() ? amount / 16 : amount);
}

std::string wordy_text(std::size_t size, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::string text;
  while (text.size() < size) {
    const std::uint64_t word = random() % (random() % 5000 + 1);
    text += fmt::format("{:x}{}", word * word * 7919, word % 9 == 0 ? '\n' : ' ');
  }
  return text;
}

}  // namespace twinvm::test
