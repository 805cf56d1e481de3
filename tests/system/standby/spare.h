#pragma once

#include <gmock/gmock.h>

#include <csignal>
#include <optional>

#include "support/command.h"
#include "support/events.h"
#include "support/loopback.h"
#include "support/product.h"
#include "support/proxy.h"
#include "support/report.h"
#include "support/scratch.h"
#include "system/durable/job.h"

namespace twinvm::test {

constexpr int kKilled = 128 + SIGKILL, kMoved = 122, kRefused = 125;

inline Fields standby_is(const std::string& state) {
  return {{"event", "standby"}, {"state", state}};
}

/// A `twinvm standby` that listens behind a proxy.
class Spare {
 public:
  explicit Spare(const std::string& shared, const Arguments& options = {})
      : running([&] {
          Arguments words{twinvm_binary(), "standby",
                          "--shared",      shared,
                          "--listen",      "127.0.0.1:" + std::to_string(port),
                          "--report",      scratch / "report",
                          "--events",      scratch / "events",
                          "--qmp",         scratch / "qmp"};
          words.insert(words.end(), options.begin(), options.end());
          return Command{.arguments = words, .directory = scratch.path(), .timeout = 20min};
        }()) {
    EXPECT_TRUE(running.await_error("waiting for a primary")) << running.err();
  }

  std::string address() const { return proxy.address(); }
  Report report() const { return Report{scratch / "report"}; }
  bool took_over() const { return count_events(scratch.read("events"), standby_is("live")) == 1; }
  [[nodiscard]] bool await_takeover() const {
    return await_events(scratch / "events", standby_is("live"));
  }

  Scratch scratch;
  Fd reservation = reserve_port();
  std::uint16_t port = port_of(reservation);
  Proxy proxy{port};
  Running running;
};

/// Runs guest/tests/long_job, or any command, as a primary.
class PrimaryTest : public JobTest {
 protected:
  PrimaryTest() { scratch_.write("events", ""); }

  std::string shared() const { return scratch_ / "shared"; }

  /// With no address, it has no standby yet.
  Command primary(const std::string& address, const Arguments& options, const Arguments& command,
                  const std::string& redirections = "") const {
    Arguments words{"exec", "--shared", shared(), "--standby-timeout", timeout_};
    if (!address.empty()) words.insert(words.end(), {"--standby", address});
    words.insert(words.end(), options.begin(), options.end());
    words.emplace_back("--");
    words.insert(words.end(), command.begin(), command.end());
    return twinvm(words, redirections);
  }

  Command primary(const std::string& address, const Arguments& options = {}) const {
    return primary(
        address, options,
        {guest_program("long_job"), std::to_string(rounds_), std::to_string(pause_ / 1us)}, ">out");
  }

  std::size_t events(const Fields& fields) const {
    return count_events(scratch_.read("events"), fields);
  }

  [[nodiscard]] bool await_standby(const std::string& state, std::size_t count = 1) const {
    return await_events(scratch_ / "events", standby_is(state), count);
  }

  void expect_it_to_finish(Spare& spare) const {
    const Outcome outcome = spare.running.wait();
    ASSERT_EQ(outcome.status, 0) << outcome << scratch_.read("events");
    EXPECT_TRUE(spare.took_over()) << outcome;
    EXPECT_TRUE(ended_as_native());
  }

  std::string timeout_ = "1s";
};

}  // namespace twinvm::test
