// Changing the mode of a running Linux.

#include <gmock/gmock.h>

#include <atomic>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "support/loopback.h"
#include "support/product.h"
#include "support/seed.h"
#include "system/boot/boot.h"
#include "tools/control/client.h"

namespace twinvm::test {
namespace {

using LongBootSwitch = BootTest;

std::string download_numbers(std::uint16_t port) {
  const Fd connection = connect_loopback(port);
  write_all(connection.get(), bytes_of_text("GET /numbers HTTP/1.0\r\n\r\n"), "the request");
  std::string response;
  for (std::string part; !(part = receive(connection, 5min)).empty();) response += part;
  return response.substr(std::min(response.size(), response.find("\r\n\r\n") + 4));
}

void switch_with_faults(const std::string& socket, int switches) {
  constexpr std::array kPlaces{"reg=rbx", "reg=rsp", "reg=rip", "mem=jiffies", "mem=schedule+8"};
  std::mt19937_64 random{seed()};
  control::Client client{socket};
  for (int i = 0; i < switches; ++i) {
    const bool reliable = i % 2 == 0;
    client.execute("set-mode", {{"mode", reliable ? "reliable" : "performance"}});
    std::this_thread::sleep_for(random() % 600 * 1ms);
    if (!reliable) continue;
    // The last thing before the request to leave.
    const std::string place = kPlaces.at(random() % kPlaces.size());
    client.execute("inject-fault",
                   {{"spec", place + (random() % 2 == 0 ? "" : ",replica=follower")}});
  }
}

TEST_F(LongBootSwitch, FiftyTimesUnderDiskAndNetworkLoadWithFaults) {
  constexpr int kSwitches = 50;
  const std::string disk = make_disk();
  const std::string socket = scratch_ / "qmp";
  const std::string numbers = numbered_lines("", 1, 20'000);
  const std::string checksum = run({.arguments = {"sha256sum"}, .input = numbers}).out;
  const std::uint16_t port = free_port();
  Running running{
      linux_image("cloud", {"--mode", "performance", "--cpus", "2", "--memory", "128M", "--qmp",
                            socket, "--disk", disk, "--net", "user,restrict", "--forward",
                            std::to_string(port) + ":80", "--append", "job=/jobs/churn"})};
  ASSERT_TRUE(running.await(checksum.substr(0, 64))) << running.out() << running.err();

  std::atomic<int> downloads = 0;
  std::jthread browser{[&](const std::stop_token& stop) {
    for (; !stop.stop_requested() && downloads < 10'000; ++downloads) {
      ASSERT_NO_THROW(ASSERT_TRUE(download_numbers(port) == numbers));
    }
  }};
  ASSERT_NO_THROW(switch_with_faults(socket, kSwitches))
      << running.wait() << scratch_.read("events");
  browser = {};
  running.send("\n");
  const Outcome outcome = running.wait();
  ASSERT_EQ(outcome.status, 0) << outcome;

  std::istringstream lines{program_output(outcome.out)};
  int rounds = 0;
  for (std::string line; std::getline(lines, line);) {
    rounds += line + '\n' == checksum ? 1 : 0;
    EXPECT_THAT(line + '\n', testing::AnyOf(checksum, "\n", "job ended with status 0\n"));
  }
  EXPECT_GE(rounds, 3);
  EXPECT_GE(downloads, 3);
  EXPECT_TRUE(disk_is_clean(disk));
  EXPECT_TRUE(read_from_disk(disk, "numbers") == numbers);
  EXPECT_EQ(report().count("mode_switches"), kSwitches);
  EXPECT_GE(report().count("rollbacks"), 5);
  std::cout << rounds << " rounds, " << downloads << " downloads\n" << report();
}

TEST_F(LongBootSwitch, StartsReliableAndDropsToPerformanceWhenTheGuestAsks) {
  const Outcome outcome =
      run(linux_image("cloud", {"--allow-switch", "--append",
                                R"(job="twinvm-mode; twinvm-mode performance; twinvm-mode")"}));
  EXPECT_EQ(program_output(outcome.out), "reliable\nperformance\njob ended with status 0\n")
      << outcome;
  EXPECT_EQ(report().text("mode"), "performance");
}

}  // namespace
}  // namespace twinvm::test
