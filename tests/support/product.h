#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "support/command.h"

namespace twinvm::test {

std::string twinvm_binary();

/// The program built from guest/tests/NAME.c or NAME.S.
std::string guest_program(std::string_view name);

/// A file of the checkout, such as "images/small".
std::string source_path(std::string_view relative);

/// Turns a command into `twinvm exec OPTIONS -- COMMAND`.
Command under_exec(Command command, const Arguments& options = {});

/// Names the status, or the first byte of output, in which `actual` differs.
testing::AssertionResult same_outcome(const Outcome& expected, const Outcome& actual);

/// Runs a command natively and under `twinvm exec OPTIONS`, and compares status, stdout and stderr.
/// TwinVM's own lines on stderr are left out.
testing::AssertionResult same_as_native(const Command& command, const Arguments& options = {});

/// Stderr without the lines that start with "twinvm: ".
std::string without_own_lines(std::string_view err);

}  // namespace twinvm::test
