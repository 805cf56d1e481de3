#pragma once

#include <gtest/gtest.h>

#include "support/product.h"
#include "support/report.h"
#include "support/scratch.h"

namespace twinvm::test {

/// For tests that run once in each mode, and in which no fault is injected.
class InEachMode : public testing::TestWithParam<std::string> {
 protected:
  Command wrapped(const Command& command, Arguments options = {}) const {
    options.insert(options.end(), {"--mode", GetParam(), "--report", own_ / "report.json"});
    return under_exec(command, options);
  }

  /// Runs a command under TwinVM, where the replicas must never disagree.
  Outcome exec(const Command& command, const Arguments& options = {}) const {
    Outcome outcome = run(wrapped(command, options));
    EXPECT_EQ(Report{own_ / "report.json"}.count("divergences"), 0) << command.arguments.back();
    return outcome;
  }

  /// Compares with the native run, which must have had this status.
  void expect_native(const Command& command, int status = 0, const Arguments& options = {}) const {
    const Outcome native = run(command);
    EXPECT_EQ(native.status, status) << native;
    Outcome outcome = exec(command, options);
    const std::string said = std::exchange(outcome.err, without_own_lines(outcome.err));
    EXPECT_TRUE(same_outcome(native, outcome)) << command.arguments.back() << "\n" << said;
  }

  /// A scenario of a program in guest/tests, in a directory of its own.
  Command scenario(std::string_view program, const std::string& name) const {
    return {.arguments = {guest_program(program), name}, .directory = scratch.path()};
  }

  Scratch scratch;

 private:
  Scratch own_;
};

}  // namespace twinvm::test

#define IN_EACH_MODE(Suite)                                                          \
  INSTANTIATE_TEST_SUITE_P(Modes, Suite, testing::Values("performance", "reliable"), \
                           [](const auto& mode) { return mode.param; })
