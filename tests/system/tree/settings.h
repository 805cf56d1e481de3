#pragma once

#include <gmock/gmock.h>

#include "support/events.h"
#include "support/experiment.h"
#include "support/product.h"

namespace twinvm::test {

/// For tests that run in each mode, and once more in reliable mode under ten faults a second.
class InEachSetting : public testing::TestWithParam<std::string> {
 protected:
  /// One more fault is aimed at `victim`, a program of the guest's, so that some fault must tell.
  Arguments options(const std::string& victim) const {
    if (GetParam() != "faults") return {"--mode", GetParam()};
    return {"--fault-rate", "10", "--inject",
            "reg=rip,bit=44,every=40ms,times=3,process=" + victim};
  }

  Outcome exec(const Command& command, const std::string& victim) {
    Outcome outcome = run_.run(command, options(victim));
    check_report(victim);
    outcome.err = without_own_lines(outcome.err);
    return outcome;
  }

  void check_report(const std::string& victim) const {
    const Report report = run_.report();
    if (GetParam() != "faults") {
      EXPECT_EQ(report.count("divergences"), 0) << run_.events();
      return;
    }
    EXPECT_GT(count_events(run_.events(), {{"event", "fault"}, {"program", victim}}), 0);
    EXPECT_GT(report.count("rollbacks"), 0);
  }

  /// The native run must succeed. Each of the two has an empty directory.
  void expect_native(Command command, const std::string& victim) {
    const Scratch native_directory;
    const Scratch guest_directory;
    command.directory = native_directory.path();
    const Outcome native = run(command);
    EXPECT_EQ(native.status, 0) << native;
    command.directory = guest_directory.path();
    EXPECT_TRUE(same_outcome(native, exec(command, victim)));
  }

  Experiment run_;
  Scratch scratch_;
};

inline Command bash(const std::string& script) {
  return {.arguments = {"bash", "-c", script}, .timeout = 15min};
}

}  // namespace twinvm::test

#define IN_EACH_SETTING(Suite)                                                                    \
  INSTANTIATE_TEST_SUITE_P(Settings, Suite, testing::Values("performance", "reliable", "faults"), \
                           [](const auto& setting) { return setting.param; })
