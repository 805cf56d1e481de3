#pragma once

#include <gtest/gtest.h>

#include "support/product.h"
#include "support/report.h"
#include "support/scratch.h"

namespace twinvm::test {

/// A recording in a scratch folder, with the reports of making and of replaying it.
class RecordedTest : public testing::Test {
 protected:
  std::string recording() const { return scratch_ / "recording"; }

  Command recording_of(const Command& command, Arguments options = {}) const {
    options.insert(options.end(), {"--record", recording(), "--report", scratch_ / "recorded"});
    return under_exec(command, options);
  }

  /// `twinvm boot` with one of guest/tests/bare.
  static Command booting(const std::string& name, const Arguments& options = {}) {
    Arguments arguments{twinvm_binary(), "boot",     "--memory",
                        "16M",           "--kernel", guest_program("bare_" + name)};
    arguments.insert(arguments.end(), options.begin(), options.end());
    return {.arguments = arguments};
  }

  Command replaying(const Arguments& options = {}) const {
    Arguments arguments{twinvm_binary(), "replay", "--report", scratch_ / "replayed"};
    arguments.insert(arguments.end(), options.begin(), options.end());
    arguments.push_back(recording());
    return {.arguments = arguments};
  }

  /// Replays from the start, and again from every checkpoint, to the same output and digest.
  void expect_replays(Outcome recorded, const std::string& verify = "--verify") const {
    const auto guests_own = [](Outcome outcome) {
      outcome.err = without_own_lines(outcome.err);
      return outcome;
    };
    recorded = guests_own(recorded);
    const Outcome plain = run(replaying());
    ASSERT_TRUE(same_outcome(recorded, guests_own(plain))) << plain.err;
    const std::string digest = replayed().text("replay/digest");
    Command verifying = replaying({verify});
    verifying.timeout = 15min;
    const Outcome verified = run(verifying);
    ASSERT_TRUE(same_outcome(recorded, guests_own(verified))) << verified.err;
    EXPECT_EQ(replayed().text("replay/digest"), digest);
    EXPECT_EQ(replayed().count("replay/checkpoints_restored"), replayed().count("checkpoints"));
  }

  Report recorded() const { return Report{scratch_ / "recorded"}; }
  Report replayed() const { return Report{scratch_ / "replayed"}; }

  Scratch scratch_;
};

}  // namespace twinvm::test
